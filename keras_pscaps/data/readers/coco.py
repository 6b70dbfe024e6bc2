"""COCO JSON: one file for each split, or one for all the photos."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_pscaps.data.readers.annotations import Annotations, Entry, Row, Tree, number, split_named
from keras_pscaps.errors import InputError
from keras_pscaps.files import read_text

_PARTS = ("images", "annotations", "categories")
_GAP = re.compile(r"[\s,]*")


def find(tree: Tree) -> list[Path]:
    files = tree.with_suffix(".json")
    # COCO itself keeps captions and key points for the same photos beside the boxes.
    files = [file for file in files if file.name.startswith("instances")] or files
    return [file for file in files if _looks_like_coco(read_text(file))]


def _looks_like_coco(text: str) -> bool:
    return sum(bool(_list_start(text, part)) for part in _PARTS) >= 2


def _list_start(text: str, key: str) -> re.Match[str] | None:
    return re.search(rf'"{key}"\s*:\s*\[', text)


def read(files: list[Path], tree: Tree) -> Annotations:
    found, parents = Annotations(), set()
    names: list[str] = []
    for file in files:
        text = read_text(file)
        try:
            content = json.loads(text)
            categories = sorted(content["categories"], key=lambda c: number(c["id"]))
            by_id = {_id(c["id"]): _name(c["name"]) for c in categories}
            _read_photos(file, text, by_id, tree, found)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{file} is not whole COCO JSON: {cause}. Export it again, with `images`, "
                "`annotations` and `categories`."
            ) from error
        names += by_id.values()
        parents |= {
            c.get("supercategory") for c in categories if c.get("supercategory") != c["name"]
        }
    used = {row.name for entry in found.entries for row in entry.rows}
    found.class_names = [name for name in names if name in used or name not in parents]
    return found


def _read_photos(
    file: Path, text: str, names: dict[str, str], tree: Tree, found: Annotations
) -> None:
    split = tree.split_of(file) or split_named(file.stem)
    rows: dict[str, list[Row]] = {}
    for line, image in _items(text, "images"):
        name = str(image["file_name"])
        own: list[Row] = []
        if rows.setdefault(_id(image["id"]), own) is not own:
            raise ValueError(f"line {line} repeats the image id {image['id']}")
        if photo := tree.find_photo(name, file, split):
            size = number(image.get("height")), number(image.get("width"))
            home = split_named(str(image.get("split"))) or split or tree.split_of(photo)
            found.entries.append(Entry(home or "train", photo, own, size))
        else:
            found.problems.append(f"{file}, line {line}: there is no photo {name!r}.")
    for line, item in _items(text, "annotations"):
        where = f"{file}, line {line}" + (f", annotation {item['id']}" if "id" in item else "")
        image, category = _id(item.get("image_id")), _id(item.get("category_id"))
        if image not in rows:
            found.problems.append(f"{where}: no photo has the id {image}.")
        elif category not in names:
            found.problems.append(f"{where}: unknown class {category}.")
        else:
            crowd = str(item.get("iscrowd")).lower() in ("1", "1.0", "true")
            difficult = str(item.get("ignore")).lower() in ("1", "true")
            rows[image].append(Row(where, names[category], _box(item), difficult, crowd))


def _id(value: object) -> str:
    return str(value).strip().removesuffix(".0")


def _name(value: object) -> str:
    return "" if value is None else str(value).strip()


def _box(item: dict[str, Any]) -> tuple[float, ...]:
    values, polygons = item.get("bbox"), item.get("segmentation")
    if not values and polygons and isinstance(polygons, list):
        points = [number(value) for polygon in polygons for value in polygon]
        return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
    is_box = isinstance(values, list) and len(values) == 4
    left, top, width, height = map(number, values if values and is_box else [None] * 4)
    return left, top, left + width, top + height


def _items(text: str, key: str) -> Iterator[tuple[int, Any]]:
    """Each item of a list in valid JSON, with the line on which it starts."""
    if not (start := _list_start(text, key)):
        return
    decoder, line, counted, place = json.JSONDecoder(), 1, 0, start.end()
    while (gap := _GAP.match(text, place)) and text[gap.end()] != "]":
        line, counted = line + text.count("\n", counted, gap.end()), gap.end()
        item, place = decoder.raw_decode(text, counted)
        yield line, item
