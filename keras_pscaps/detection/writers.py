"""Saving detections as a data set, in a form that labelling tools and `load_dataset` read."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
import yaml

from keras_pscaps.data.boxes import clipped, sides
from keras_pscaps.data.readers.image_files import SAVED_MARK
from keras_pscaps.data.readers.tree import folded
from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.photo_copies import photo_without_metadata
from keras_pscaps.errors import InputError, check_choice
from keras_pscaps.files import PathLike, plain_stem, write_json, write_text

_ORIGIN = f"{SAVED_MARK}. Check the boxes before relying on them."
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_OWN_ENTRIES = (
    "images", "labels", "annotations", "imagesets", "annotations.json", "data.yaml", "classes.txt",
)  # fmt: skip


def check_new_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and is never replaced. Choose a new folder with --out.")
    if blocking := next((path for path in folder.parents if path.is_file()), None):
        raise InputError(f"{blocking} is a file, so {folder} cannot be made. Choose another --out.")


def save_annotations(found: Sequence[Detections], folder: PathLike, format: str = "coco") -> Path:
    """Writes a new folder with a copy of each photo, and `"coco"`, `"yolo"` or `"voc"` files.

    The copies have no metadata, such as a GPS position, apart from a JPEG's orientation.
    """
    with AnnotationWriter(folder, format) as writer:
        for finds in found:
            writer.add(finds)
    if not len(writer):
        raise InputError("There is no photo to save annotations for.")
    return writer.folder


class AnnotationWriter:
    """Saves each photo as it comes. However its block ends, those photos get their annotations."""

    def __init__(self, folder: PathLike, format: str = "coco") -> None:
        check_choice("format", format, FORMATS)
        self.folder, self._write = Path(folder).expanduser(), FORMATS[format]
        check_new_folder(self.folder)
        self._photos: dict[str, Detections] = {}
        # A label file is named after its photo's stem, and none may be taken for a list of classes.
        self._stems, self._numbers = {"classes"}, dict[str, int]()
        self._unfinished: Path | None = None

    def __len__(self) -> int:
        return len(self._photos)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._unfinished and self._unfinished.name not in self._photos:
            self._unfinished.unlink(missing_ok=True)
        if self._photos:
            self._write(self._photos, self.folder)

    def check_apart(self, other: PathLike) -> None:
        """Refuses another output that would lie among this data set's own files."""
        own, path = self.folder.resolve(), Path(other).expanduser().resolve()
        inside = path.relative_to(own).parts if path.is_relative_to(own) else ()
        if inside and inside[0].lower() in _OWN_ENTRIES:
            raise InputError(
                f"{other} is a place that the annotations in {self.folder} need. Choose another."
            )

    def add(self, finds: Detections) -> None:
        if self._photos and finds.class_names != _class_names(self._photos):
            raise InputError("These detections have different classes. Save each model's apart.")
        content, suffix = photo_without_metadata(finds)
        self._unfinished = path = self.folder / "images" / (self._new_stem(finds) + suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        self._photos[path.name] = replace(finds, _image=None)

    def _new_stem(self, finds: Detections) -> str:
        wanted = plain_stem(Path(finds.file or "image").stem)
        stem = wanted = wanted if finds.frame is None else f"{wanted}_frame_{finds.frame:06}"
        while folded(stem) in self._stems:
            self._numbers[wanted] = self._numbers.get(wanted, 1) + 1
            stem = f"{wanted}_{self._numbers[wanted]}"
        self._stems.add(folded(stem))
        return stem


def _class_names(photos: dict[str, Detections]) -> list[str]:
    return next(iter(photos.values())).class_names


def _boxes(finds: Detections) -> np.ndarray:
    """Ultralytics drops a photo whose box passes its edge."""
    return clipped(finds.boxes.astype(float), *finds.size)


def _write_coco(photos: dict[str, Detections], folder: Path) -> None:
    placed = {f"images/{name}": finds for name, finds in photos.items()}
    write_json(folder / "annotations.json", coco_content(placed))


def coco_content(photos: dict[str, Detections]) -> dict[str, Any]:
    """`photos` are keyed by their `file_name`. CVAT needs every one of an object's keys here."""
    images, objects = [], []  # type: ignore[var-annotated]
    for image_id, (name, finds) in enumerate(photos.items(), 1):
        height, width = map(int, finds.size)
        images.append({"id": image_id, "file_name": name, "width": width, "height": height})
        for label, score, box in zip(
            finds.labels.tolist(), finds.scores, _boxes(finds), strict=True
        ):
            objects.append({
                "id": len(objects) + 1,
                "image_id": image_id,
                "category_id": label + 1,
                "bbox": np.append(box[:2], sides(box)).round(2).tolist(),
                "segmentation": [],
                "area": round(float(sides(box).prod()), 2),
                "iscrowd": 0,
                "score": round(float(score), 4),
            })  # fmt: skip
    categories = [{"id": i, "name": name} for i, name in enumerate(_class_names(photos), 1)]
    content = {"images": images, "annotations": objects, "categories": categories}
    return {"info": {"description": _ORIGIN}, "licenses": [], **content}


def _write_yolo(photos: dict[str, Detections], folder: Path) -> None:
    names = list(map(str, _class_names(photos)))
    (folder / "labels").mkdir(exist_ok=True)
    for name, finds in photos.items():
        boxes = _boxes(finds) / np.tile(finds.size[::-1], 2)
        shares = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, sides(boxes)])
        rows = [
            f"{label} {' '.join(f'{share:.8f}' for share in row)}\n"
            for label, row in zip(finds.labels, shares, strict=True)
        ]
        (folder / "labels" / f"{Path(name).stem}.txt").write_text("".join(rows), "utf-8")
    if all(name.isprintable() for name in names):
        write_text(folder / "classes.txt", "".join(f"{name}\n" for name in names))
    # Ultralytics refuses a file without `val`.
    settings = {"train": "images", "val": "images", "names": names}
    text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    advice = "Before you train on this elsewhere, point `val` at other photos."
    write_text(folder / "data.yaml", f"# {_ORIGIN}\n# {advice}\n{text}")


def _write_voc(photos: dict[str, Detections], folder: Path) -> None:
    (folder / "Annotations").mkdir(exist_ok=True)
    for name, finds in photos.items():
        root = ElementTree.Element("annotation")
        size = {"width": finds.size[1], "height": finds.size[0], "depth": 3}
        _add_elements(root, {"folder": "images", "filename": name})
        _add_elements(root, {"source": {"annotation": _ORIGIN}, "size": size})
        for class_name, box in zip(finds.names, _boxes(finds).round(2).tolist(), strict=True):
            corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
            _add_elements(root, {"object": {"name": class_name, "difficult": 0, "bndbox": corners}})
        ElementTree.indent(root)
        text = ElementTree.tostring(root, "unicode")
        (folder / "Annotations" / f"{Path(name).stem}.xml").write_text(text + "\n", "utf-8")
    # CVAT reads only the photos that a list names.
    stems = "".join(f"{Path(name).stem}\n" for name in photos)
    write_text(folder / "ImageSets" / "Main" / "default.txt", stems)


def _add_elements(parent: ElementTree.Element, values: dict[str, object]) -> None:
    for tag, value in values.items():
        child = ElementTree.SubElement(parent, tag)
        if isinstance(value, dict):
            _add_elements(child, value)
        else:
            child.text = _NOT_IN_XML.sub("\ufffd", str(value))


FORMATS = {"coco": _write_coco, "yolo": _write_yolo, "voc": _write_voc}
