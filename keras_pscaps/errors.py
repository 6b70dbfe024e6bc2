"""The errors that users are meant to read, and the checks that many modules share."""

from collections.abc import Iterable
from numbers import Integral


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """A run could not go on. The message says what was kept and what to do."""


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        raise InputError(f"Unknown {name} {value!r}. Choose from: {', '.join(choices)}.")


def check_count(name: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"`{name}` must be an integer of at least {minimum}. Received: {value!r}")
