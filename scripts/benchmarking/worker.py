"""Runs one contender: `python -m benchmarking.worker MODULE.FUNCTION JSON_ARGUMENTS`."""

import importlib
import json
import os
import sys

from benchmarking import Referee

if __name__ == "__main__":
    # Results keep standard output to themselves; whatever a library prints goes to standard error.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    module, function = sys.argv[1].split(".")
    contender = getattr(importlib.import_module(f"benchmarking.{module}"), function)
    contender(Referee(results), **json.loads(sys.argv[2]))
