"""Readers, the input pipeline, and scenes made of several images."""
