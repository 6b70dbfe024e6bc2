"""Saving detections as a data set, in a form that labelling tools and `load_dataset` read."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from keras_pscaps.data.boxes import sides
from keras_pscaps.detection.detections import Detections
from keras_pscaps.errors import InputError, check_choice
from keras_pscaps.files import PathLike, atomic_path, write_json, write_text

_ORIGIN = "Model-labelled by keras_pscaps. Check the boxes before relying on them."
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def check_new_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and is never replaced. Choose a new folder with --out.")


def save_annotations(found: Sequence[Detections], folder: PathLike, format: str = "coco") -> Path:
    """Writes a new folder with a copy of each photo, and `"coco"`, `"yolo"` or `"voc"` files."""
    check_choice("format", format, FORMATS)
    folder = Path(folder).expanduser()
    check_new_folder(folder)
    if not found:
        raise InputError("There is no photo to save annotations for.")
    with atomic_path(folder) as draft:
        (draft / "images").mkdir(parents=True)
        names = _distinct_names(found)
        for finds, name in zip(found, names, strict=True):
            if finds.file:
                shutil.copyfile(finds.file, draft / "images" / name)
            else:
                finds.image.save(draft / "images" / name)
        FORMATS[format](dict(zip(names, found, strict=True)), draft)
    return folder


def _distinct_names(found: Sequence[Detections]) -> list[str]:
    """YOLO and VOC name a label file after its photo's stem, so no two stems may be alike."""
    names: dict[str, str] = {}
    for finds in found:
        wanted = Path(Path(finds.file or "image.png").name.lstrip("."))
        stem, copy = wanted.stem, 1
        while stem.casefold() in names:
            copy += 1
            stem = f"{wanted.stem}_{copy}"
        names[stem.casefold()] = stem + wanted.suffix
    return list(names.values())


def _class_names(photos: dict[str, Detections]) -> list[str]:
    return next(iter(photos.values())).class_names


def _write_coco(photos: dict[str, Detections], folder: Path) -> None:
    placed = {f"images/{name}": finds for name, finds in photos.items()}
    write_json(folder / "annotations.json", coco_content(placed))


def coco_content(photos: dict[str, Detections]) -> dict[str, Any]:
    """`photos` are keyed by their paths from the annotation file."""
    images, objects = [], []  # type: ignore[var-annotated]
    for image_id, (name, finds) in enumerate(photos.items(), 1):
        height, width = finds.size
        images.append({"id": image_id, "file_name": name, "width": width, "height": height})
        for label, score, box in zip(finds.labels.tolist(), finds.scores, finds.boxes, strict=True):
            objects.append({
                "id": len(objects) + 1,
                "image_id": image_id,
                "category_id": label + 1,
                "bbox": np.append(box[:2], sides(box)).round(2).tolist(),
                "area": round(float(sides(box).prod()), 2),
                "iscrowd": 0,
                "score": round(float(score), 4),
            })  # fmt: skip
    categories = [{"id": i, "name": name} for i, name in enumerate(_class_names(photos), 1)]
    content = {"images": images, "annotations": objects, "categories": categories}
    return {"info": {"description": _ORIGIN}, **content}


def _write_yolo(photos: dict[str, Detections], folder: Path) -> None:
    settings = yaml.safe_dump(
        {"train": "images", "names": _class_names(photos)}, allow_unicode=True
    )
    write_text(folder / "data.yaml", f"# {_ORIGIN}\n{settings}")
    for name, finds in photos.items():
        shares = np.hstack([finds.points, sides(finds.boxes)]) / np.tile(finds.size[::-1], 2)
        rows = [
            f"{label} {' '.join(f'{share:.8f}' for share in row)}\n"
            for label, row in zip(finds.labels, shares, strict=True)
        ]
        write_text(folder / "labels" / f"{Path(name).stem}.txt", "".join(rows))


def _write_voc(photos: dict[str, Detections], folder: Path) -> None:
    for name, finds in photos.items():
        root = ElementTree.Element("annotation")
        size = {"width": finds.size[1], "height": finds.size[0], "depth": 3}
        _add_elements(root, {"filename": name, "source": {"annotation": _ORIGIN}, "size": size})
        for class_name, box in zip(finds.names, finds.boxes.round(2).tolist(), strict=True):
            corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
            _add_elements(root, {"object": {"name": class_name, "difficult": 0, "bndbox": corners}})
        ElementTree.indent(root)
        text = ElementTree.tostring(root, "unicode")
        write_text(folder / "Annotations" / f"{Path(name).stem}.xml", text + "\n")


def _add_elements(parent: ElementTree.Element, values: dict[str, object]) -> None:
    for tag, value in values.items():
        child = ElementTree.SubElement(parent, tag)
        if isinstance(value, dict):
            _add_elements(child, value)
        else:
            child.text = _NOT_IN_XML.sub("\ufffd", str(value))


FORMATS = {"coco": _write_coco, "yolo": _write_yolo, "voc": _write_voc}
