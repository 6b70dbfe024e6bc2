"""Whole training runs: their configuration, folder, distribution and reports."""
