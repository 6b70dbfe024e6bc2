"""Who races whom, at what work."""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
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
    python: str = sys.executable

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


def em_races() -> Iterator[Race]:
    yield "The em network, 28×28, batch 16, 3 iterations, steps/s", [
        Contender("the equations as they stand", "em.step", {"direct": True}, ONEDNN_ON, True),
        Contender("ours", "em.step", {"direct": False}, ONEDNN_ON),
    ]  # fmt: skip


def winograd_races() -> Iterator[Race]:
    for head, side in (("ps_window", 192), ("ps_window", 96), ("ps", 32), ("ps", 28)):
        for setting, environment in (("on", ONEDNN_ON), ("off", ONEDNN_OFF)):
            yield f"Training {head} at {side}×{side}, oneDNN {setting}, steps/s", [
                Contender(
                    name, "winograd.step", {"head": head, "side": side, "direct": direct},
                    environment, direct,
                )
                for name, direct in (("direct convolutions", True), ("ours", False))
            ]  # fmt: skip


def _scored_files(data: Path, count: int) -> tuple[list[str], int]:
    import keras_pscaps as kp
    from keras_pscaps.data.split import evenly_spread

    boxed = kp.load_dataset(data.absolute(), task="detect")
    photos = evenly_spread(boxed.split(boxed.scored_split), count)
    return [photo.file for photo in photos], boxed.num_classes


def detect_races(models: list[Path], data: Path, peers: Path) -> Iterator[Race]:
    files, classes = _scored_files(data, 20)
    # OpenVINO sends no usage figures where `CI` is set.
    offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "CI": "true"}
    rivals = {
        "YOLO11n": {"int8": False, "runtime": "onnx"},
        "YOLO11n, int8": {"int8": True, "runtime": "onnx"},
        "YOLO11n, int8, OpenVINO": {"int8": True, "runtime": "openvino"},
    }
    work = {"files": files, "classes": classes}
    contenders = [
        Contender(name, "yolo.photos", work | form, offline, True, str(peers.absolute()))
        for name, form in rivals.items()
    ]
    for model in models:
        source = {"model": str(model.absolute()), "data": str(data.absolute()), "files": files}
        contenders.append(Contender(model.name, "detecting.photos", source, ONEDNN_ON))
    yield "Photo in, boxes out, photos/s", contenders


def large_photo_races(models: list[Path], data: Path) -> Iterator[Race]:
    files, _ = _scored_files(data, 4)
    for model in models:
        source = {"model": str(model.absolute()), "files": files}
        yield f"The same pictures at two sizes, {model.name}, photos/s", [
            Contender(
                f"{size} megapixel(s)", "detecting.resized_photo", source | {"megapixels": size},
                ONEDNN_ON, baseline=size == 1,
            )
            for size in (1, 12)
        ]  # fmt: skip


# A suite's arguments are options of the command line.
SUITES: dict[str, Callable[..., Iterator[Race]]] = {
    "train": train_races,
    "layer": layer_races,
    "large": large_races,
    "serve": serve_races,
    "latency": latency_races,
    "pipeline": pipeline_races,
    "em": em_races,
    "winograd": winograd_races,
    "detect": detect_races,
    "large-photo": large_photo_races,
}
