"""What this process may use of its machine."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def usable_cores() -> int:
    """In a container, these may be far fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def two_at_a_time(work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """The results in order. One item's arithmetic runs while the other waits for Python."""
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(work, items)
