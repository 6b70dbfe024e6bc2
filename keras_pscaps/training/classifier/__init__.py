"""Training a classifier, and comparing several."""
