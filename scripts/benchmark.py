"""Measures keras_pscaps against stock Keras and tuned PyTorch.

Each contender has its own process. After a warm-up they take turns at short rounds, so a busy
machine slows all alike. Ratios are the median of each round's own ratio.

    pip install '.[benchmark]' && python scripts/benchmark.py train layer serve
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarking import has_nvidia_gpu

SHAPES = ([28, 28, 1], [32, 32, 3])
ONEDNN_ON = {"TF_ENABLE_ONEDNN_OPTS": "1"}
ONEDNN_OFF = {"TF_ENABLE_ONEDNN_OPTS": "0"}
ONE_THREAD = ONEDNN_ON | {"TF_NUM_INTRAOP_THREADS": "1"}
# Otherwise glibc hands PyTorch's freed tensors back, and each step faults their pages in again.
MEMORY_KEPT = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def has_bfloat16_hardware() -> bool:
    cpu = Path("/proc/cpuinfo")
    return has_nvidia_gpu() or (cpu.exists() and "bf16" in cpu.read_text())


@dataclass
class Contender:
    """`function` is a `module.name` under `benchmarking`, which returns one round to time."""

    name: str
    function: str
    arguments: dict[str, Any]
    environment: dict[str, str] = field(default_factory=dict)
    baseline: bool = False

    def can_run(self) -> bool:
        on_tensorflow = os.environ.get("KERAS_BACKEND", "tensorflow") == "tensorflow"
        flags = self.arguments.get("flags", ())
        if "mixed_bfloat16" in flags and not has_bfloat16_hardware():
            return False
        if "cores" in flags or self.arguments.get("split"):
            return on_tensorflow and not has_nvidia_gpu()
        if self.function.startswith("tuned_torch"):
            return bool(importlib.util.find_spec("torch"))
        if self.function == "serving.litert":
            return on_tensorflow and bool(importlib.util.find_spec("ai_edge_litert"))
        return on_tensorflow or not self.function.startswith("serving")


Race = tuple[str, list[Contender]]


def torch_baselines(function: str, size: dict[str, Any]) -> list[Contender]:
    return [
        Contender("tuned PyTorch", function, size, baseline=True),
        Contender("PyTorch, memory kept", function, size, MEMORY_KEPT, baseline=True),
    ]


def train_races() -> Iterator[Race]:
    cores, split = ("--strategy", "cores"), {"split": True}
    bfloat16 = ("--precision", "mixed_bfloat16")
    for shape in SHAPES:
        size = {"shape": shape}

        def command(name: str, *flags: str, size: dict[str, Any] = size) -> Contender:
            return Contender(name, "training.command", {**size, "flags": flags})

        yield f"Training, {shape}, images/s", [
            Contender("stock Keras", "stock_keras.train", size, baseline=True),
            *torch_baselines("tuned_torch.train", size),
            command("train --canvas 1", "--canvas", "1"),
            command("train"),
            command("train --canvas 1, bfloat16", "--canvas", "1", *bfloat16),
            command("cores, --canvas 1", *cores, "--canvas", "1"),
            command("cores", *cores),
            command("cores, --canvas 1, bfloat16", *cores, "--canvas", "1", *bfloat16),
            Contender("own model.fit, oneDNN on", "training.own_fit", size, ONEDNN_ON),
            Contender("own model.fit, cores", "training.own_fit", size | split, ONE_THREAD),
        ]  # fmt: skip


def layer_races() -> Iterator[Race]:
    def layer(
        name: str, size: list[int], built: bool = False, threads: dict[str, str] = ONEDNN_ON
    ) -> Contender:
        arguments = {"size": size, "built": built}
        return Contender(name, "layer.step", arguments, threads, baseline=built)

    for size in ([64, 128, 10], [16, 1568, 100]):
        contenders = [
            layer("votes built", size, built=True),
            layer("PSCapsule", size),
            layer("votes built, one thread an op", size, built=True, threads=ONE_THREAD),
            layer("PSCapsule, one thread an op", size, threads=ONE_THREAD),
        ]
        yield f"Layer forward and backward, B, N, M = {size}, steps/s", contenders
    yield "Layer at 10× N and 10× M, from B, N, M = [16, 1568, 100], steps/s", [
        replace(layer("base", [16, 1568, 100]), baseline=True),
        layer("10× N", [16, 15680, 100]),
        layer("10× M", [16, 1568, 1000]),
    ]  # fmt: skip


def large_races() -> Iterator[Race]:
    arguments = {"shape": [224, 224, 3], "classes": 196, "batch_size": 32, "steps": 1}
    contender = Contender("own model.fit", "training.own_fit", arguments, ONEDNN_ON)
    yield "Training at 224×224, 196 classes, batch 32, images/s", [contender]


def serve_races() -> Iterator[Race]:
    for shape in SHAPES:
        size = {"shape": shape}
        yield f"Serving, {shape}, batch 64, images/s", [
            *torch_baselines("tuned_torch.infer", size),
            Contender("SavedModel, oneDNN on", "serving.saved_model", size, ONEDNN_ON),
            Contender("SavedModel, oneDNN off", "serving.saved_model", size, ONEDNN_OFF),
            Contender("LiteRT", "serving.litert", size),
        ]  # fmt: skip


def latency_races() -> Iterator[Race]:
    for state, environment in (("on", ONEDNN_ON), ("off", ONEDNN_OFF)):
        for endpoint in ("serve", "explain"):
            yield f"SavedModel {endpoint}, oneDNN {state}, calls/s", [
                Contender(
                    f"{size} image(s)", "serving.latency",
                    {"endpoint": endpoint, "batch_size": size}, environment, baseline=size == 4,
                )
                for size in (4, 1)
            ]  # fmt: skip


def pipeline_races() -> Iterator[Race]:
    yield "Input pipeline on a folder of 32×32 PNG files, images/s", [
        Contender("training", "training.command", {"shape": SHAPES[1], "flags": []}, baseline=True),
        Contender("50,000 files", "pipeline.read", {"files": 50_000}),
        Contender("500,000 files", "pipeline.read", {"files": 500_000}),
    ]  # fmt: skip


SUITES = {
    "train": train_races,
    "layer": layer_races,
    "large": large_races,
    "serve": serve_races,
    "latency": latency_races,
    "pipeline": pipeline_races,
}


def start(contender: Contender, verbose: bool) -> subprocess.Popen[str]:
    # Contenders share a GPU, so none may claim all of its memory.
    sharing = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    inherited = {k: v for k, v in os.environ.items() if k not in ONEDNN_ON}
    arguments = [contender.function, json.dumps(contender.arguments)]
    return subprocess.Popen(
        [sys.executable, "-m", "benchmarking.worker", *arguments],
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
            "ratios": {
                c.name: statistics.median(t[name]["rate"] / t[c.name]["rate"] for t in played)
                for c in contenders
                if c.baseline
            },
        }
        for name in processes
    ]


def print_table(title: str, rows: list[dict[str, Any]]) -> None:
    headings = [title, "Median", "Range", "Peak MiB", "Of which in rounds"]
    headings += [f"× {name}" for name in rows[0]["ratios"]]
    lines = [headings, ["---"] * len(headings)]
    for row in rows:
        median, low, high = (
            f"{x:.{0 if x >= 100 else 2}f}" for x in (row["median"], *row["range"])
        )
        memory = f"{row['peak_mib']:.0f}", f"{row['added_mib']:.0f}"
        ratios = (f"{ratio:.2f}" for ratio in row["ratios"].values())
        lines.append([row["name"], median, f"{low}–{high}", *memory, *ratios])
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)} (all but pipeline)")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path, help="also write the results here")
    parser.add_argument("--verbose", action="store_true", help="show the contenders' messages")
    args = parser.parse_args()
    if set(args.suites) - set(SUITES) or args.rounds < 1:
        parser.error(f"give at least one round, and suites from: {', '.join(SUITES)}")
    results = {}
    for suite in args.suites or [name for name in SUITES if name != "pipeline"]:
        for title, contenders in SUITES[suite]():
            if absent := [c.name for c in contenders if not c.can_run()]:
                print(f"Not run, for want of a package, backend or hardware: {', '.join(absent)}\n")
            if present := [c for c in contenders if c.can_run()]:
                results[title] = race(present, args.rounds, args.verbose)
                print_table(title, results[title])
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
