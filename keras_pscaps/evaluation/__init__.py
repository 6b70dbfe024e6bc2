"""Scores for classifiers and for detectors."""
