"""Small sets of photos with boxes, laid out as the labelling tools export them.

A set maps each photo's (split, folder, stem) to its objects, each a class and a box.
"""

import json
import os
import warnings
from pathlib import Path

from PIL import Image

import keras_pscaps as kp

NAMES = ["nut", "test tube", "螺栓"]
WIDTH, HEIGHT = 80, 40
BOX = [10, 20, 30, 35]
ROW = "0 .25 .6875 .25 .375\n"


def photo(path, size=(WIDTH, HEIGHT), shade=0, orientation=1):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("L", size, shade).save(path, exif=exif)


def write(path, content, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=1)
    Path(path).write_bytes(text.encode(encoding))


def coco(photos, size=(WIDTH, HEIGHT), **more):
    """`photos` has the objects by each `file_name`. `more` is added to every object."""
    rows = [
        {"image_id": i, "category_id": NAMES.index(name), "bbox": [x, y, r - x, b - y], **more}
        for i, objects in enumerate(photos.values())
        for name, (x, y, r, b) in objects
    ]
    images = [
        {"id": i, "file_name": name, "width": size[0], "height": size[1]}
        for i, name in enumerate(photos)
    ]
    categories = [{"id": i, "name": name} for i, name in enumerate(NAMES)]
    return {"images": images, "annotations": rows, "categories": categories}


def voc_object(name, box=BOX, more=""):
    corners = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    edges = "".join(f"<{edge}>{value}</{edge}>" for edge, value in corners)
    return f"\n<object><name>{name}</name>{more}<bndbox>{edges}</bndbox></object>"


def voc(file, objects=(("nut", BOX),), more=""):
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    rows = "".join(voc_object(*pair) for pair in objects)
    return f"<annotation>{more}<filename>{file}</filename>{size}{rows}\n</annotation>"


def yolo(objects, names=NAMES):
    return "".join(
        f"{names.index(name)} {(x + r) / 2 / WIDTH} {(y + b) / 2 / HEIGHT} "
        f"{(r - x) / WIDTH} {(b - y) / HEIGHT}\n"
        for name, (x, y, r, b) in objects
    )


def of_split(photos, split):
    return {f"{folder}/{stem}": own for (s, folder, stem), own in photos.items() if s == split}


def cvat_coco(root, photos):
    for split in ("train", "val"):
        named = {f"{path}.png": own for path, own in of_split(photos, split).items()}
        write(root / f"annotations/instances_{split.title()}.json", coco(named))
    return lambda split, folder, stem: f"images/{split.title()}/{folder}/{stem}.png"


def coco_for_each_folder(root, photos):
    for split, folder in {key[:2] for key in photos}:
        named = {f"{key[2]}.png": own for key, own in photos.items() if key[:2] == (split, folder)}
        write(root / split / folder / "_annotations.coco.json", coco(named))
    return lambda split, folder, stem: f"{split}/{folder}/{stem}.png"


def cvat_xml(root, photos):
    lines = ["<annotations>"]
    for (split, folder, stem), own in photos.items():
        size = f'width="{WIDTH}" height="{HEIGHT}"'
        lines.append(f'<image name="{folder}/{stem}.png" subset="{split}" {size}>')
        for name, (x, y, r, b) in own:
            lines.append(f'<box label="{name}" xtl="{x}" ytl="{y}" xbr="{r}" ybr="{b}"/>')
        lines.append("</image>")
    write(root / "annotations.xml", "\n".join([*lines, "</annotations>"]))
    return lambda split, folder, stem: f"images/{split}/{folder}/{stem}.png"


def voc_years(root, photos):
    for (split, year, stem), own in photos.items():
        write(root / year / f"Annotations/{split}{stem}.xml", voc(f"{split}{stem}.png", own))
    for split, year in {key[:2] for key in photos}:
        ids = [f"{split}{key[2]}\n" for key in photos if key[:2] == (split, year)]
        write(root / year / f"ImageSets/Main/{split}.txt", "".join(ids))
    return lambda split, year, stem: f"{year}/JPEGImages/{split}{stem}.png"


def labelimg_voc(root, photos):
    for (split, folder, stem), own in photos.items():
        write(root / split / folder / f"{stem}.xml", voc(f"{stem}.png", own))
    return lambda split, folder, stem: f"{split}/{folder}/{stem}.png"


def labelimg_yolo(root, photos):
    for (split, folder, stem), own in photos.items():
        names = NAMES if folder == "a" else NAMES[::-1]
        write(root / split / folder / "classes.txt", "\n".join(names))
        write(root / split / folder / f"{stem}.txt", yolo(own, names))
    return lambda split, folder, stem: f"{split}/{folder}/{stem}.png"


def ultralytics(root, photos):
    write(
        root / "data.yaml", f"path: /home/me/set\ntrain: images/train\nval: v.txt\nnames: {NAMES}"
    )
    write(root / "v.txt", "".join(f"./images/val/{path}.png\n" for path in of_split(photos, "val")))
    for (split, folder, stem), own in photos.items():
        write(root / "labels" / split / folder / f"{stem}.txt", yolo(own))
    return lambda split, folder, stem: f"images/{split}/{folder}/{stem}.png"


def darknet(root, photos):
    write(root / "obj.names", "\n".join(NAMES))
    write(root / "obj.data", "train = data/train.txt\nvalid = data/val.txt\nnames = data/obj.names")
    for split in ("train", "val"):
        paths = [f"data/obj/{path}{split}.png\n" for path in of_split(photos, split)]
        write(root / f"{split}.txt", "".join(paths))
    for (split, folder, stem), own in photos.items():
        write(root / "obj" / folder / f"{stem}{split}.txt", yolo(own))
    return lambda split, folder, stem: f"obj/{folder}/{stem}{split}.png"


LAYOUTS = (
    cvat_coco, coco_for_each_folder, cvat_xml, voc_years, labelimg_voc, labelimg_yolo, ultralytics,
    darknet,
)  # fmt: skip


def read(path="d", **options):
    """Each photo's objects by "split:path", and the warnings. A refusal gives None and its text."""
    root = Path(path if Path(path).is_dir() else Path(path).parent).absolute()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", UserWarning)
        try:
            data = kp.load_dataset(Path(path), test_split=0, task="detect", **options)
        except kp.InputError as error:
            return None, str(error)
    found = {
        f"{split}:{Path(os.path.relpath(p.file, root)).as_posix()}": [
            (data.class_names[label], [round(value) for value in box])
            for label, box in zip(p.labels, p.boxes * scale_of(p), strict=True)
        ]
        for split, own in data.splits.items()
        if isinstance(own, list)
        for p in own
    }
    return found, "\n".join(str(warning.message) for warning in said)


def scale_of(found):
    """Boxes are compared as they were drawn, if the photo has been doubled since."""
    return 0.5 if found.size == (2 * HEIGHT, 2 * WIDTH) else 1
