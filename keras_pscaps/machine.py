"""What this process may use of its machine."""

import os


def usable_cores() -> int:
    """In a container, these may be far fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
