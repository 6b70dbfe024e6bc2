"""Parses the command line, runs the command, and turns mistakes into one message."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import keras_pscaps
from keras_pscaps.cli import (
    calibrate,
    check,
    compare,
    demo,
    detect,
    evaluate,
    explain,
    export,
    predict,
    reproduce,
    serve,
    teach,
    track,
    train,
)
from keras_pscaps.cli.startup import load_framework, set_up_process
from keras_pscaps.errors import ExportError, InputError, TrainingError
from keras_pscaps.interrupts import repeating_lost_interrupts

_COMMANDS = (
    demo,
    check,
    train,
    detect,
    teach,
    track,
    serve,
    evaluate,
    calibrate,
    predict,
    reproduce,
    explain,
    export,
    compare,
)
_VERBOSE = "show TensorFlow's own messages, and tracebacks"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="keras-pscaps",
        description="Train on single-object images, then name and locate several objects in one.",
    )
    parser.add_argument("--version", action="version", version=keras_pscaps.__version__)
    parser.add_argument("--verbose", action="store_true", help=_VERBOSE)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument(
            "--verbose", action="store_true", default=argparse.SUPPRESS, help=_VERBOSE
        )
        command.set_defaults(command=module)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        set_up_process()
        if _needs_framework(args):
            load_framework(args.verbose)
        with warnings.catch_warnings(), repeating_lost_interrupts():
            if not args.verbose:
                warnings.showwarning = _show_warning
            args.command.run(args)
    except KeyboardInterrupt:
        advice = getattr(args.command, "how_to_resume", lambda _: "")(args)
        print(f"\nInterrupted. {advice}".rstrip(), file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, TrainingError, ExportError, OSError, ImportError, MemoryError) as error:
        if args.verbose:
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def _needs_framework(args: argparse.Namespace) -> bool:
    is_export = str(getattr(args, "model", "")).lower().endswith((".onnx", ".tflite"))
    return getattr(args.command, "NEEDS_FRAMEWORK", True) and not is_export


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
