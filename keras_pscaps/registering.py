"""Lets `keras.models.load_model` know our classes, though importing the package loads no Keras."""

import sys
from importlib import import_module
from types import ModuleType

import wrapt

# The modules whose classes are saved in `.keras` files, and those that they are built on.
_MODULES = [
    f"keras_pscaps.{name}"
    for name in [
        "backends",
        "fused",
        "routing",
        "layers",
        "losses",
        "window_losses",
        "metrics",
        "optimizers",
    ]
]
_finished: set[str] = set()


def register_when_keras_is_imported() -> None:
    for name in (*_MODULES, "keras"):
        wrapt.register_post_import_hook(_register, name)


def _register(imported: ModuleType) -> None:
    _finished.add(imported.__name__)
    # If one of ours is the module that imported Keras, the others must wait for its end.
    if all(name in _finished for name in _MODULES if name in sys.modules):
        for name in _MODULES:
            import_module(name)
