"""Boxes for photos that have only a class."""
