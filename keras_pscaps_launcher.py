"""The `keras-pscaps` entry point.

It lives outside the package because importing the package loads TensorFlow, which takes seconds
and reads its settings from the environment only once.
"""

import sys

_launched = False


def is_starting_command_line() -> bool:
    """True under `keras-pscaps` and `python -m keras_pscaps`, so the package loads no framework."""
    # While Python looks for the module named by -m, argv[0] is "-m".
    as_module = sys.argv[:1] == ["-m"] and (
        sys.orig_argv[-len(sys.argv)].removeprefix("-m") == "keras_pscaps"
    )
    return _launched or as_module


def main() -> int:
    global _launched  # noqa: PLW0603 - read by the package's __init__ during the import below
    _launched = True
    from keras_pscaps.cli.main import main as run

    return run()
