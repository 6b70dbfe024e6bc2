"""Stopping between two results, and never in the middle of writing one."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def on_stop_signals(handler: Callable[..., Any]) -> Iterator[None]:
    """Calls `handler` for Ctrl-C, and for the signal with which a service is stopped."""
    is_allowed = threading.current_thread() is threading.main_thread()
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
