"""Process-wide settings. The command line makes them; importing the package never does."""

import atexit
import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from keras_pscaps.machine import usable_cores


def set_up_process() -> None:
    # TensorFlow leaves oneDNN off on AMD processors, where it is faster too.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Importing and tracing make millions of lasting objects, which the collector would scan often,
    # and several times more as the process ends.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def leave_a_core_for_scenes() -> None:
    """Making a detector's scenes keeps one core busy, so on two an op cannot use both.

    TensorFlow reads this at its first op, and keeps to it for the rest of the process.
    """
    if usable_cores() == 2:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
        # On pictures this small, OpenCV's second thread mostly spins.
        os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")


def load_framework(verbose: bool) -> None:
    if verbose or "keras" in sys.modules:
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    with _native_stderr_hidden():
        keras = importlib.import_module("keras")
        if keras.backend.backend() == "tensorflow":
            # This library is loaded late, and has a notice of its own.
            importlib.import_module("tensorflow.python.util._pywrap_util_port").IsMklEnabled()
    for name in ("tensorflow", "absl", "matplotlib"):
        logging.getLogger(name).setLevel(logging.ERROR)


@contextmanager
def _native_stderr_hidden() -> Iterator[None]:
    """TensorFlow prints its first lines before it reads the log level."""
    original = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
