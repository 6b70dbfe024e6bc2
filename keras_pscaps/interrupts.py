"""Ctrl-C: it is never lost, and never stops a command in the middle of writing a result."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer, current_thread, main_thread
from typing import Any

_SECONDS_TO_LEAVE_A_FINALISER = 0.05


@contextmanager
def on_stop_signals(handler: Callable[..., Any]) -> Iterator[None]:
    """Calls `handler` for Ctrl-C, and for the signal with which a service is stopped."""
    is_allowed = current_thread() is main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_allowed else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A stop signal takes effect once the block has ended."""
    held: list[int] = []
    with on_stop_signals(lambda number, _: held.append(number)):
        yield
    if held:
        signal.raise_signal(held[0])


@contextmanager
def repeating_lost_interrupts() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in a finaliser, and the frameworks run many of those."""
    report = sys.unraisablehook

    def repeat_or_report(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            Timer(_SECONDS_TO_LEAVE_A_FINALISER, signal.raise_signal, [signal.SIGINT]).start()
        else:
            report(dropped)

    sys.unraisablehook = repeat_or_report
    try:
        yield
    finally:
        sys.unraisablehook = report
