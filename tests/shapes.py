"""Drawn photos of coloured shapes, whose boxes are known, and a quick run that learns them."""

import json

import numpy as np
from PIL import Image, ImageDraw

import keras_pscaps as kp

NAMES = ["=disc", "<b>square</b>", "三角"]
COLOURS = [(220, 40, 40), (40, 60, 220), (30, 160, 60)]
SIDE = 24


def draw(objects, size=(128, 96), seed=0):
    """A photo of (label, x, y) or (label, x, y, side) objects, and their boxes."""
    rng = np.random.default_rng(seed)
    photo = Image.fromarray(rng.normal(190, 4, (*size[::-1], 3)).astype(np.uint8))
    pen, boxes = ImageDraw.Draw(photo), []
    for label, x, y, *side in objects:
        half = (side[0] if side else SIDE) / 2
        boxes.append([x - half, y - half, x + half, y + half])
        if label == 2:
            pen.polygon([x, y - half, x + half, y + half, x - half, y + half], COLOURS[label])
        else:
            (pen.rectangle if label else pen.ellipse)(boxes[-1], COLOURS[label])
    return photo, np.array(boxes).reshape(-1, 4)


def single(index):
    x, y = np.random.default_rng(index).uniform(20, (108, 76)).round()
    return [(index % 3, x, y)]


def crowd(index):
    labels = np.random.default_rng(index).integers(3, size=6).tolist()
    return [(label, 24 + 40 * (i % 3), 28 + 40 * (i // 3)) for i, label in enumerate(labels)]


def save_coco(root, singles=12, crowds=3):
    """Single shapes to train on, and crowds to score on."""
    for split, count, layout in (("train", singles, single), ("val", crowds, crowd)):
        (root / split).mkdir(parents=True)
        images, rows = [], []
        for index in range(count):
            photo, boxes = draw(layout(index), seed=index)
            photo.save(root / split / f"{index}.png")
            images.append({"id": index, "file_name": f"{index}.png"})
            for (label, *_), box in zip(layout(index), boxes.tolist(), strict=True):
                rows.append(
                    {"image_id": index, "category_id": label, "bbox": [*box[:2], SIDE, SIDE]}
                )
        categories = [{"id": label, "name": name} for label, name in enumerate(NAMES)]
        content = {"images": images, "annotations": rows, "categories": categories}
        (root / split / "boxes.json").write_text(json.dumps(content))
    return root


def quick_config(data, **changes):
    options = {"backbone": "paper", "depth": 1, "epochs": 2, "steps": 3, "batch_size": 4}
    return kp.TrainConfig(data, task="detect", **options | changes)


def save_class_folders(root, count=18):
    """Single shapes with no boxes. Returns each file's true box by its name."""
    true_boxes = {}
    for index in range(count):
        photo, boxes = draw([(k, 2 * x, 2 * y, 48) for k, x, y in single(index)], (256, 192), index)
        folder = root / ("disc", "square", "triangle")[index % 3]
        folder.mkdir(parents=True, exist_ok=True)
        photo.save(folder / f"{index}.png")
        true_boxes[f"{index}.png"] = boxes[0]
    return true_boxes
