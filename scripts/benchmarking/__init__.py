"""The contenders of `benchmark.py`. Each is given a `Referee`, and hands it rounds to time."""

import json
import resource
import shutil
import sys
import time
from collections.abc import Callable
from typing import Any, TextIO

import numpy as np

BATCH_SIZE = 64
_SHORTEST_ROUND_SECONDS = 0.7


class Referee:
    """Talks to `benchmark.py`: waits for this contender's turn, then reports its speed."""

    def __init__(self, results: TextIO) -> None:
        self.results = results
        self.mib_before_rounds: float | None = None

    def time_round(self, work: Callable[[], Any], items: int, seconds: float = 0) -> Any:
        if not sys.stdin.readline():
            sys.exit(0)
        self.mib_before_rounds = self.mib_before_rounds or _peak_mib()
        start, done = time.perf_counter(), 0
        while not done or time.perf_counter() - start < seconds:
            result = work()
            done += items
        rate, peak = done / (time.perf_counter() - start), _peak_mib()
        report = {"rate": rate, "peak_mib": peak, "added_mib": peak - self.mib_before_rounds}
        # Idle threads spin for a moment, which would slow the next contender.
        time.sleep(0.1)
        print(json.dumps(report), file=self.results, flush=True)
        return result

    def repeat(self, work: Callable[[], Any], items: int) -> None:
        while True:
            self.time_round(work, items, _SHORTEST_ROUND_SECONDS)


def _peak_mib() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def random_data(count: int, shape: list[int], classes: int = 10) -> tuple[np.ndarray, np.ndarray]:
    images = np.random.default_rng(0).integers(256, size=(count, *shape), dtype=np.uint8)
    return images, np.arange(count) % classes


def has_nvidia_gpu() -> bool:
    return bool(shutil.which("nvidia-smi"))


def steps_per_round() -> int:
    """Enough that starting an epoch is a small part of a round."""
    return 256 if has_nvidia_gpu() else 8
