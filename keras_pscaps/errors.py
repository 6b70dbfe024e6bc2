"""The errors that users are meant to read, and the checks that many modules share."""

import importlib
import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

_MOST_LISTED = 20


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """A run could not go on. The message says what was kept and what to do."""


class ExportError(RuntimeError):
    """An export did not give its model's answers, and was not written."""


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        raise InputError(f"Unknown {name} {value!r}. Choose from: {', '.join(choices)}.")


def check_count(name: str, value: object, minimum: int = 1, maximum: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"`{name}` must be an integer of at least {minimum}. Received: {value!r}")
    if int(value) > maximum:
        raise InputError(f"`{name}` must be at most {maximum:,}. Received: {value!r}")


def check_positive(name: str, value: object, maximum: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"`{name}` must be a number above zero. Received: {value!r}")
    if float(value) > maximum:
        raise InputError(f"`{name}` must be at most {maximum:,}. Received: {value!r}")


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise InputError(f"A threshold is a score from 0 to 1. Received: {threshold!r}")


def listing(items: Sequence[str]) -> str:
    """The end of a message: the first few items, each on a line of its own."""
    more = [f"and {len(items) - _MOST_LISTED} more"] * (len(items) > _MOST_LISTED)
    return "".join(f"\n  {item}" for item in (*items[:_MOST_LISTED], *more))


def import_extra(module: str, extra: str, feature: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{feature} needs {error.name}, which is not installed. Install this package with its "
            f"{extra} extra, as in `pip install '.[{extra}]'`."
        ) from error
