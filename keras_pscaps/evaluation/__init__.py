"""Scores for classifiers and for detectors."""

# These were released under this package's own name.
from keras_pscaps.evaluation.classification import *  # noqa: F403
