"""CVAT's own XML, for images and for video: one file for all the photos."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from keras_pscaps.data.readers.annotations import (
    Box,
    Entry,
    Reading,
    Row,
    around_centre,
    around_points,
    around_turned,
    is_true,
    number,
)
from keras_pscaps.data.readers.locating import stated_path
from keras_pscaps.data.readers.tree import Tree, split_named, split_of_entry
from keras_pscaps.data.readers.xml_files import parse, text_of, where, with_root
from keras_pscaps.errors import InputError


class _Image(NamedTuple):
    """A photo's element or its first shape's, its stated size, and each shape with its class."""

    element: Element
    subset: str
    name: str
    size: tuple[float, float]
    shapes: list[tuple[Element, str]]


def find(tree: Tree) -> list[Path]:
    return with_root(tree, "annotations")


def read(files: list[Path], reading: Reading) -> None:
    for file in files:
        root = parse(file, reading.account)
        if root is None:
            continue
        if root.tag != "annotations":
            raise InputError(f"{file} is not CVAT's XML. For Pascal VOC, give the whole folder.")
        subsets = defaultdict(list)
        for image in (*_images(root), *_frames(root)):
            subsets[image.subset].append(image)
        for subset, images in subsets.items():
            _read_subset(file, subset, images, reading)
        used = {row.name for entry in reading.entries for row in entry.rows}
        labels = (text_of(label, "name") for label in root.findall("meta//labels/label"))
        reading.class_names += [name for name in labels if name in used]


def _read_subset(file: Path, subset: str, images: list[_Image], reading: Reading) -> None:
    account, split = reading.account, split_named(subset) or split_of_entry(file)
    paths = [stated_path(image.name) for image in images]
    photos = reading.locator.locate(paths, file.parent, split, subset)
    for image, path in zip(images, paths, strict=True):
        if path not in photos:
            account.skip(f"{where(file, image.element)}: {reading.locator.missing(image.name)}")
            continue
        rows = []
        for shape, name in image.shapes:
            if box := _box(shape):
                rows.append(Row(where(file, shape), name.strip(), box))
            else:
                reason = "tag(s), point(s), line(s) or other shape(s) that outline no object"
                account.ignore(where(file, shape), reason)
        reading.entries.append(Entry(file, photos[path], rows, split, image.size))


def _images(root: Element) -> Iterator[_Image]:
    for image in root.findall("image"):
        size = number(image.get("height")), number(image.get("width"))
        shapes = [(shape, shape.get("label", "")) for shape in image]
        yield _Image(image, image.get("subset", ""), image.get("name", ""), size, shapes)


def _frames(root: Element) -> list[_Image]:
    """A track has a shape for each frame that its object is in, and one for the frame after."""
    height, width = (number(text_of(root, f"meta//original_size/{s}")) for s in ("height", "width"))
    frames: dict[tuple[str, str], _Image] = {}
    for track in root.findall("track"):
        for shape in track.findall("*[@frame]"):
            key = track.get("subset", ""), f"frame_{shape.get('frame', '').zfill(6)}"
            frame = frames.setdefault(key, _Image(shape, *key, (height, width), []))
            if not is_true(shape.get("outside")):
                frame.shapes.append((shape, track.get("label", "")))
    return [frames[key] for key in sorted(frames)]


def _box(shape: Element) -> Box | None:
    def values(*names: str) -> Box:
        return tuple(number(shape.get(name)) for name in names)

    if shape.tag == "box":
        return around_turned(values("xtl", "ytl", "xbr", "ybr"), shape.get("rotation"))
    if shape.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        box = around_centre(x, y, 2 * across, 2 * down)
        return around_turned(box, shape.get("rotation"), is_ellipse=True)
    if shape.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        return left, top, left + width, top + height
    if shape.tag == "polygon":
        return around_points([*map(number, shape.get("points", "").replace(";", ",").split(","))])
    return None
