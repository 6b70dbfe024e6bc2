"""`load_dataset`: finds the reader for a name or a path, then splits and checks the result."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_pscaps.data.box_data import BoxData
from keras_pscaps.data.image_data import SPLITS, ImageData
from keras_pscaps.data.readers import cifar, idx, npz, smallnorb, stl10, svhn
from keras_pscaps.data.readers.common import ReadOptions, conform
from keras_pscaps.errors import InputError, check_choice, check_count
from keras_pscaps.files import PathLike
from keras_pscaps.presets import PRESETS, TASKS

_SAMPLE = Path(__file__).parents[1] / "assets" / "mnist_sample.npz"
DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

# Each reader, and the folders in which its files usually lie.
_PUBLISHED = {
    "mnist": (idx, ("mnist", "MNIST", "MNIST/raw")),
    "fashion_mnist": (idx, ("fashion_mnist", "fashion-mnist", "FashionMNIST/raw")),
    "cifar10": (cifar, ("cifar10",)),
    "svhn": (svhn, ("svhn", "SVHN")),
    "stl10": (stl10, ("stl10",)),
}
_SMALLNORB_FOLDERS = ("smallnorb", "smallNORB")


def load_dataset(
    source: PathLike,
    *,
    data_dir: PathLike | None = None,
    validation_split: float = 0.0,
    test_split: float = 0.2,
    image_size: int | tuple[int, int] | None = None,
    channels: int | None = None,
    skip_corrupt: bool = False,
    seed: int = 0,
    task: str | None = None,
    viewpoints: float | None = None,
    shrink_large: bool = False,
    white_level: float | None = None,
) -> Any:
    """Loads images with one label each, as `ImageData`, or photos with boxes, as `BoxData`.

    Args:
        source: A named data set, any TFDS image classification set, or a path: image folders, a
            CSV of file and label, an `.npz`, a publisher's own files, or photos with COCO, Pascal
            VOC, YOLO or CVAT annotations.
        data_dir: For a name, where its publisher's files are, or where TFDS keeps its data.
        validation_split: The share of the training images to hold out, where the source has no
            validation split.
        test_split: The same for testing, where the source has no test split. At 1, every image
            of a source without splits is for testing. Photos with boxes give none up for testing
            if they have a validation split.
        image_size: A side or (height, width). Images are scaled to cover it and centre-cropped.
        channels: 1 or 3. Defaults to 1 if every image is grey.
        skip_corrupt: Leave out unreadable image files, with a warning, instead of stopping.
        seed: Fixes the held-out images.
        task: For class folders that hold annotations too, `"detect"` takes the boxes, and it
            allows a single class. With `"classify"`, photos that have only boxes are refused.
        viewpoints: For data that gives each image's angle, train on the views within this many
            degrees of 0, and test on the others.
        shrink_large: Without an `image_size`, scale images of over 96 pixels a side to a shorter
            side of 64, as `train` does.
        white_level: The number that is white in files of more than 8 bits. By default it is
            measured on the whole set.
    """
    if task is not None:
        check_choice("task", task, TASKS)
    if not 0 <= validation_split < 1 or not 0 <= test_split <= 1:
        raise InputError(
            "`validation_split` and `test_split` are shares between 0 and 1, such as 0.1. "
            f"Received: {validation_split} and {test_split}"
        )
    check_count("seed", seed, minimum=0)
    if viewpoints is not None and not 0 <= viewpoints < 180:
        raise InputError(f"--viewpoints takes degrees from 0 to under 180. Received: {viewpoints}")
    options = ReadOptions.checked(image_size, channels, skip_corrupt)
    options = replace(options, shrink_large=shrink_large, white_level=white_level)
    if is_name(source):
        data = _read_name(str(source), Path(data_dir).expanduser() if data_dir else None, options)
    elif boxed := _read_boxes(Path(source).expanduser(), options, task):
        return boxed.with_splits(validation_split, test_split, seed)
    else:
        data = _read_path(Path(source).expanduser(), options)
    if viewpoints is not None:
        data = data.with_unseen_viewpoints(viewpoints)
    splits = {name: conform(split, options) for name, split in data.splits.items()}
    if test_split == 1 and "test" not in splits:
        splits = {"test": splits["train"]}
    _check_classes(replace(data, splits=splits), source, fewest=1 if task == "detect" else 2)
    for name, share in (("test", test_split), ("validation", validation_split)):
        if share and name not in splits and "train" in splits:
            # A named set is split as it was for its published figures.
            splits["train"], splits[name] = splits["train"].hold_out(share, seed, not data.name)
            data = replace(data, held_out=(*data.held_out, name))
    splits = {name: splits[name] for name in SPLITS if splits.get(name)}
    return replace(data, splits=splits, angles={})


def is_name(source: PathLike) -> bool:
    """Our own names win over a folder of that name; write `./mnist` for the folder."""
    if not isinstance(source, str):
        return False
    tfds_style = re.fullmatch(r"[a-z]\w*(/[\w-]+)?(:[\d.*]+)?", source, re.ASCII)
    return source in PRESETS or bool(tfds_style and not Path(source.split("/")[0]).exists())


def _read_name(name: str, data_dir: Path | None, options: ReadOptions) -> ImageData:
    if name == "mnist_sample":
        return _as_preset(npz.read(_SAMPLE), name)
    name = "svhn" if name == PRESETS["svhn"].tfds_name else name
    for place in _folders_for(data_dir, _SMALLNORB_FOLDERS) if name == "smallnorb" else ():
        if smallnorb.recognises(place):
            return smallnorb.read(place)
    if name not in _PUBLISHED:
        return _read_tfds(name, data_dir, options)
    reader, subfolders = _PUBLISHED[name]
    places = _folders_for(data_dir, subfolders)
    if name == "fashion_mnist" and data_dir is None:
        places.append(DEBIAN_FASHION_MNIST)
    for place in places:
        if reader.recognises(place):
            return _as_preset(reader.read(place), name)
    by_hand = f"the publisher's {reader.FILES}"
    return _as_preset(_read_tfds(PRESETS[name].tfds_name, data_dir, options, by_hand), name)


def _folders_for(data_dir: Path | None, subfolders: tuple[str, ...]) -> list[Path]:
    return [*(data_dir / folder for folder in subfolders), data_dir] if data_dir else []


def _read_tfds(
    name: str, data_dir: Path | None, options: ReadOptions, by_hand: str | None = None
) -> ImageData:
    # Here and below, readers that need more than NumPy are imported when they are used.
    from keras_pscaps.data.readers import tfds

    return tfds.read(name, data_dir, options, by_hand)


def _read_boxes(path: Path, options: ReadOptions, task: str | None) -> BoxData | None:
    if not path.exists() or path.suffix.lower() == ".npz":
        return None
    from keras_pscaps.data.readers import boxed

    data = boxed.read(path, options.skip_corrupt, unless_class_folders=task != "detect")
    if data and task == "classify":
        raise InputError(
            f"{path} holds photos with boxes, which are for a detector. Train one on them with "
            "`keras-pscaps train --task detect`, or give a folder with one folder a class."
        )
    if data and task is None and (options.size or options.channels):
        raise InputError(
            f"{path} holds photos with boxes, which keep their own sizes and colours. Leave out "
            "`image_size` and `channels`."
        )
    return data


def _read_path(path: Path, options: ReadOptions) -> ImageData:
    if not path.exists():
        raise InputError(
            f"There is no data at {path}. Give a folder, a CSV, an .npz, or one of: "
            f"{', '.join(PRESETS)}."
        )
    if path.is_file() and path.suffix.lower() == ".npz":
        return npz.read(path, options.white_level)
    from keras_pscaps.data.readers import folders, table

    if path.is_file() and path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return table.read(path, options)
    for name in ("cifar10", "svhn", "stl10"):
        if (reader := _PUBLISHED[name][0]).recognises(path):
            return _as_preset(reader.read(path), name)
    if smallnorb.recognises(path):
        return smallnorb.read(path)
    if idx.recognises(path):
        # MNIST and its look-alikes share their file names; only the folder tells them apart.
        folder = (path if path.is_dir() else path.parent).absolute()
        names = [n for n in ("mnist", "fashion_mnist") if any(map(folder.match, _PUBLISHED[n][1]))]
        return _as_preset(idx.read(path), names[0]) if names else idx.read(path)
    if path.is_file():
        raise InputError(
            f"{path} is not a data set that can be read. Give a folder with one folder a class, "
            "a CSV of file and label, or an .npz. Unpack an archive first; save a workbook as CSV."
        )
    data = folders.read(path, options)
    for name in ("cifar10", "stl10"):
        preset = PRESETS[name]
        if (tuple(data.class_names), data.input_shape) == (preset.class_names, preset.shape):
            return replace(data, name=name)
    return data


def _as_preset(data: ImageData, name: str) -> ImageData:
    class_names = list(PRESETS[name].class_names)
    if data.num_classes > len(class_names):
        raise InputError(
            f"{name} has {len(class_names)} classes, and these files have labels for "
            f"{data.num_classes}. They are damaged or belong to another data set."
        )
    return replace(data, class_names=class_names, name=name)


def _check_classes(data: ImageData, source: PathLike, fewest: int) -> None:
    shapes = {name: split.image_shape for name, split in data.splits.items()}
    if len(set(shapes.values())) > 1:
        raise InputError(f"The splits differ in image shape: {shapes}. Pass --image-size.")
    if data.num_classes < fewest:
        raise InputError(
            f"{source} has a single class, {data.class_names}, and a classifier needs at least "
            "two. Give the folder that holds one folder for each class."
        )
    if "train" not in data.splits:
        return
    trained = set(data.splits["train"].labels.tolist())
    for name, split in data.splits.items():
        unseen = [data.class_names[i] for i in np.unique(split.labels) if i not in trained]
        if unseen:
            raise InputError(
                f"The {name} split of {source} has classes with no training image: {unseen[:10]}. "
                "Add training images for them, correct their spelling, or remove them."
            )
