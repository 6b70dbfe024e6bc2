"""Measures keras_pscaps against stock Keras, tuned PyTorch and YOLO11n.

Each contender has its own process. After a warm-up they take turns at short rounds, so a busy
machine slows all alike. Ratios are the median of each round's own ratio.

    pip install '.[benchmark]' && python scripts/benchmark.py train layer serve
"""

import argparse
import inspect
import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from benchmarking.races import ONEDNN_ON, SUITES, Contender

DEFAULT_SUITES = ("train", "layer", "large", "serve", "latency")


def start(contender: Contender, verbose: bool) -> subprocess.Popen[str]:
    # Contenders share a GPU, so none may claim all of its memory.
    sharing = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    inherited = {k: v for k, v in os.environ.items() if k not in ONEDNN_ON}
    arguments = [contender.function, json.dumps(contender.arguments)]
    return subprocess.Popen(
        [contender.python, "-m", "benchmarking.worker", *arguments],
        cwd=Path(__file__).parent,
        env=inherited | sharing | contender.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if verbose else subprocess.DEVNULL,
        text=True,
    )


def one_round(name: str, process: subprocess.Popen[str]) -> dict[str, float]:
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):  # it has failed, which the empty answer shows
        os.write(process.stdin.fileno(), b"go\n")
    if not (line := process.stdout.readline()):
        sys.exit(f"{name} failed. Run again with --verbose to see why.")
    return json.loads(line)


def race(contenders: list[Contender], rounds: int, verbose: bool) -> list[dict[str, Any]]:
    with ExitStack() as stack:
        processes = {c.name: stack.enter_context(start(c, verbose)) for c in contenders}
        warm_ups = 2
        played = [
            {name: one_round(name, process) for name, process in processes.items()}
            for _ in range(warm_ups + rounds)
        ][warm_ups:]
    return [
        {
            "name": name,
            "median": statistics.median(rates := [turn[name]["rate"] for turn in played]),
            "range": [min(rates), max(rates)],
            "peak_mib": played[-1][name]["peak_mib"],
            "added_mib": played[-1][name]["added_mib"],
            "note": played[-1][name]["note"],
            "ratios": {
                c.name: _spread([turn[name]["rate"] / turn[c.name]["rate"] for turn in played])
                for c in contenders
                if c.baseline
            },
        }
        for name in processes
    ]


def _spread(values: list[float]) -> list[float]:
    return [statistics.median(values), min(values), max(values)]


def print_table(title: str, rows: list[dict[str, Any]]) -> None:
    headings = [title, "Median", "Range", "Peak MiB", "Of which in rounds"]
    headings += [f"× {name}" for name in rows[0]["ratios"]]
    lines = [headings, ["---"] * len(headings)]
    for row in rows:
        median, low, high = (
            f"{x:.{0 if x >= 100 else 2}f}" for x in (row["median"], *row["range"])
        )
        memory = f"{row['peak_mib']:.0f}", f"{row['added_mib']:.0f}"
        ratios = ("{:.2f} ({:.2f}–{:.2f})".format(*ratio) for ratio in row["ratios"].values())
        name = ", ".join(filter(None, (row["name"], row["note"])))
        lines.append([name, median, f"{low}–{high}", *memory, *ratios])
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)} (the first five)")
    parser.add_argument("--models", type=Path, nargs="+", help="detectors' run folders or exports")
    parser.add_argument("--data", type=Path, help="their photos with boxes")
    parser.add_argument("--peers", type=Path, help="the Python of the peers' environment")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path, help="also write the results here")
    parser.add_argument("--verbose", action="store_true", help="show the contenders' messages")
    args = parser.parse_args()
    if set(args.suites) - set(SUITES) or args.rounds < 1:
        parser.error(f"give at least one round, and suites from: {', '.join(SUITES)}")
    results = {}
    for suite in args.suites or DEFAULT_SUITES:
        options = {
            name: getattr(args, name) for name in inspect.signature(SUITES[suite]).parameters
        }
        if None in options.values():
            parser.error(f"{suite} needs --{' and --'.join(options)}")
        for title, contenders in SUITES[suite](**options):
            if absent := [c.name for c in contenders if not c.can_run()]:
                print(f"Not run, for want of a package, backend or hardware: {', '.join(absent)}\n")
            if present := [c for c in contenders if c.can_run()]:
                results[title] = race(present, args.rounds, args.verbose)
                print_table(title, results[title])
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
