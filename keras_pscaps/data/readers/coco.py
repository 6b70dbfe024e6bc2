"""COCO JSON: one file for each split, or one for all the photos."""

import json
import math
import re
from pathlib import Path
from typing import Any

from keras_pscaps.data.readers.annotations import (
    NO_BOX,
    Box,
    Entry,
    Reading,
    Row,
    around_points,
    around_turned,
    is_true,
    number,
)
from keras_pscaps.data.readers.locating import stated_path
from keras_pscaps.data.readers.tree import Tree, head, split_named, split_of_entry
from keras_pscaps.errors import InputError
from keras_pscaps.files import read_text

_PARTS = (b"images", b"annotations", b"categories")
# COCO itself and CVAT keep these for the same photos, beside the files of boxes.
_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_", "labels_")


def find(tree: Tree) -> list[Path]:
    return [file for file in tree.with_suffix(".json") if _looks_like_coco(head(file, -1))]


def _looks_like_coco(content: bytes) -> bool:
    return sum(bool(re.search(rb'"%s"\s*:\s*\[' % part, content)) for part in _PARTS) >= 2


def read(files: list[Path], reading: Reading) -> None:
    has_instances = any(file.name.startswith("instances") for file in files)
    categories = []
    for file in files:
        if has_instances and file.name.startswith(_OTHER_TASKS):
            reading.account.ignore(file, "COCO file(s) for a task other than boxes", False)
            continue
        text = read_text(file)
        try:
            categories += _read_file(file, text, reading)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{file} is not whole COCO JSON: {cause}. Export it again, with `images`, "
                "`annotations` and `categories`."
            ) from error
    used = {row.name for entry in reading.entries for row in entry.rows}
    parents = {parent for name, parent in categories if parent != name}
    reading.class_names += [name for name, _ in categories if name in used or name not in parents]


def _read_file(file: Path, text: str, reading: Reading) -> list[tuple[str, str]]:
    """Returns each category's name and its parent's."""
    content, account = json.loads(text), reading.account
    if "images" in content and "annotations" not in content:
        account.ignore(file, "COCO file(s) with no `annotations`, whose photos are not labelled")
        return []
    account.annotations.add(file)
    categories = sorted(content["categories"], key=lambda category: number(category["id"]))
    names: dict[str, str] = {}
    for category in categories:
        name = _name(category["name"])
        if (earlier := names.setdefault(_id(category["id"]), name)) != name:
            raise ValueError(f"{earlier!r} and {name!r} both have the id {category['id']}")
    info = content.get("info")
    by_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
    entries = _entries(file, text, content["images"], by_label_studio, reading)
    items = content["annotations"]
    for line, item in zip(_places(file, text, "image_id", len(items)), items, strict=True):
        where = f"{line}, annotation {item['id']}" if "id" in item else line
        image, category = _id(item.get("image_id")), _id(item.get("category_id"))
        if image not in entries:
            account.skip(f"{where}: no photo has the id {image}.")
        elif category not in names:
            account.skip(f"{where}: unknown class {category}.")
        elif _has_corners_for_sides(item):
            account.skip(
                f"{where}: by its `area`, the box is two corners, not a corner and a size."
            )
        elif entry := entries[image]:
            entry.rows.append(_row(where, names[category], item, entry))
        else:
            account.ignore(where, "row(s) of photos that are missing", surprising=False)
    return [(_name(c["name"]), _name(c.get("supercategory"))) for c in categories]


def _entries(
    file: Path, text: str, images: list[Any], upright: bool, reading: Reading
) -> dict[str, Entry | None]:
    """By the photos' ids, each with no rows yet. A photo that is missing has None."""
    split, names = split_of_entry(file), [str(image["file_name"]) for image in images]
    photos = reading.locator.locate(
        map(stated_path, names),
        file.parent,
        split or reading.tree.split_of(file.parent),
        subset=file.stem.removeprefix("instances_"),
    )
    entries: dict[str, Entry | None] = {}
    places = _places(file, text, "file_name", len(images))
    for where, name, image in zip(places, names, images, strict=True):
        if _id(image["id"]) in entries:
            raise ValueError(f"the image id {image['id']} is repeated, for {name!r}")
        entries[_id(image["id"])] = None
        if photo := photos.get(stated_path(name)):
            size = number(image.get("height")), number(image.get("width"))
            own_split = split_named(str(image.get("split"))) or split
            entries[_id(image["id"])] = entry = Entry(file, photo, [], own_split, size, upright)
            reading.entries.append(entry)
        else:
            reading.account.skip(f"{where}: {reading.locator.missing(name)}")
    return entries


def _places(file: Path, text: str, key: str, count: int) -> list[str]:
    """Where each item of a list is, going by the lines of a key that each has once."""
    lines, line, counted = [], 1, 0
    for match in re.finditer(f'"{key}"', text):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        lines.append(f"{file}, line {line}")
    return lines if len(lines) == count else [f"{file}, item {n + 1}" for n in range(count)]


def _row(where: str, name: str, item: dict[str, Any], entry: Entry) -> Row:
    box, outline, attributes = _box(item), item.get("segmentation"), item.get("attributes")
    attributes = attributes if isinstance(attributes, dict) else {}
    # CVAT gives every shape the attribute `occluded`, and marks every mask as a crowd.
    is_cvat_mask = "occluded" in attributes and isinstance(outline, dict)
    # A polygon has been turned already.
    box = box if outline and outline != [[]] else around_turned(box, attributes.get("rotation"))
    # Label Studio scales a polygon, unlike a rectangle, by the size that it states.
    in_shares = bool(entry.upright and outline) and min(entry.stated_size) > 0
    if in_shares:
        box = tuple(v / side for v, side in zip(box, entry.stated_size[::-1] * 2, strict=True))
    crowd = is_true(item.get("iscrowd")) and not is_cvat_mask
    return Row(where, name, box, is_true(item.get("ignore")), crowd, in_shares)


def _box(item: dict[str, Any]) -> Box:
    values, polygons = item.get("bbox"), item.get("segmentation")
    if not values and isinstance(polygons, list):
        parts = [part if isinstance(part, list) else [part] for part in polygons]
        return around_points([number(value) for part in parts for value in part])
    if not isinstance(values, list) or len(values) != 4:
        return NO_BOX
    left, top, width, height = map(number, values)
    return left, top, left + width, top + height


def _has_corners_for_sides(item: dict[str, Any]) -> bool:
    left, top, right, bottom = _box(item)
    width, height, area = right - left, bottom - top, number(item.get("area"))
    as_corners = max(width - left, 0) * max(height - top, 0)
    if (
        item.get("segmentation")
        or not as_corners
        or math.isclose(area, width * height, rel_tol=0.05)
    ):
        return False
    return math.isclose(area, as_corners, rel_tol=1e-4)


def _id(value: object) -> str:
    return str(value).strip().removesuffix(".0")


def _name(value: object) -> str:
    return "" if value is None else str(value).strip()
