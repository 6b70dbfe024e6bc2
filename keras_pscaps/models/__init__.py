"""The backbone, the heads, and building, loading and describing whole models."""

# Whatever a saved model may name must be registered before it is opened.
from keras_pscaps import layers, losses, metrics, optimizers  # noqa: F401
