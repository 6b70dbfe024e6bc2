"""Parameter-sharing capsule networks (arXiv 1901.10112) for Keras 3."""

import lazy_loader

from keras_pscaps.registering import register_when_keras_is_imported

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_when_keras_is_imported()
