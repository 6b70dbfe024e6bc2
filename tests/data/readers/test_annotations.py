"""Boxes as the usual tools export them."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapes
from helpers import assert_close, save_image
from labelled_sets import BOX, photo, voc_object, write
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.data.decode import open_image

pytestmark = pytest.mark.filterwarnings("ignore:Used")


def load(path="d", **options):
    return kp.load_dataset(path, test_split=0, **options)


def test_coco_with_gaps_a_parent_and_ids_as_text():
    photo("d/train2017/a.jpg"), photo("d/train2017/b.jpg")
    content = {
        "images": [{"id": "7", "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}],
        "categories": [
            {"id": 0, "name": "pets", "supercategory": "none"},
            {"id": 90, "name": "dog", "supercategory": "pets"},
            {"id": "3", "name": "cat", "supercategory": "pets"},
        ],
        "annotations": [
            {"image_id": 7, "category_id": "90", "bbox": [10, 20, 20, 15], "iscrowd": 0},
            {"image_id": "7", "category_id": 3, "bbox": [0, 0, 9, 9], "iscrowd": 1},
        ],
    }
    write("d/annotations/instances_train2017.json", json.dumps(content), "utf-8-sig")
    data = load()
    first, empty = data.split("train")
    assert data.class_names == ["cat", "dog"]
    assert (first.labels.tolist(), first.crowd.tolist()) == ([1, 0], [False, True])
    assert (first.boxes[0].tolist(), first.size, len(empty.labels)) == (BOX, (40, 80), 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_voc_with_parts_fractions_and_a_stale_name(encoding):
    part = voc_object("head", [1, 1, 5, 5]).replace("object", "part")
    objects = voc_object("chèvre", [10.5, 20, 30, 35], part)
    objects += voc_object("cat", more="<difficult>1</difficult>")
    for name, split in (("a", "train"), ("b", "val")):
        photo(f"d/JPEGImages/{name}.JPG")
        text = f"<annotation><filename>old.jpg</filename>{objects}</annotation>"
        write(f"d/Annotations/{name}.xml", text, encoding)
        write(f"d/ImageSets/Main/{split}.txt", f"{name}\r\n")
    data = load()
    (found,) = data.split("validation")
    assert data.class_names == ["cat", "chèvre"]
    assert (found.boxes[0, 0], found.difficult.tolist()) == (10.5, [False, True])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "train: ../train/images\nnames: [no, '007']"),
        ("data.yaml", "path: C:\\Users\\me\\set\ntrain: train/images\nnames:\n  1: 007\n  0: no"),
        ("classes.txt", "no\r\n007\r\n\r\n"),
    ],
)
def test_yolo_with_polygons_and_photos_without_labels(name, text):
    write(f"d/{name}", text)
    for stem in "abc":
        photo(f"d/train/images/{stem}.png")
    write("d/train/labels/a.txt", "1 .25 .6875 .25 .375\n0 .125 .5 .375 .5 .25 .875\n")
    write("d/train/labels/b.txt", "")
    data = load()
    assert data.class_names == ["no", "007"]
    assert [len(p.labels) for p in data.split("train")] == [2, 0, 0]
    assert_close(data.split("train")[0].boxes, [BOX, BOX])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_the_stored_pixels_are_turned_upright(orientation):
    pixels, exif = np.zeros((40, 80, 3), np.uint8), Image.Exif()
    pixels[20:35, 10:30], exif[0x0112] = 255, orientation
    save_image(Path("d/a.png"), pixels, exif=exif)
    size = "<size><width>80</width><height>40</height></size>"
    write("d/a.xml", f"<annotation>{size}{voc_object('cat')}</annotation>")
    (found,) = load().split("train")
    upright = open_image(found.file)
    assert (found.size, found.boxes[0].tolist()) == ((80, 40), list(upright.getbbox()))


def test_what_cannot_be_right_is_named_by_file_and_line():
    photo("d/images/a.png")
    write("d/classes.txt", "cat")
    good, bad = "0 .5 .5 .2 .2\n", "0 .5 .5 0 .2\n0 3 3 .1 .1\n9 .5 .5 .2 .2\n"
    write("d/labels/a.txt", "".join(f"0 .{x} .5 .2 .2\n" for x in range(2, 6)) + bad)
    write("d/labels/lost.txt", good)
    with pytest.warns(UserWarning, match="Skipped 4 annotation") as said:
        assert len(load().split("train")[0].labels) == 4
    causes = ("5: the box has no area", "6: the box lies outside", "7: unknown class 9")
    for cause in (*(f"a.txt, line {cause}" for cause in causes), "lost.txt, line 1"):
        assert cause in str(said[0].message)
    write("d/labels/a.txt", good + 5 * bad)
    with pytest.raises(kp.InputError, match=r"16 annotation.*--skip-corrupt"):
        load()
    with pytest.warns(UserWarning, match="Skipped 16"):
        assert len(load(skip_corrupt=True).skipped) == 16


def test_a_cut_file_is_named():
    photo("d/a.png")
    write("d/boxes.json", '{"images": [], "categories": [], "annotations": [{"bbox"')
    with pytest.raises(kp.InputError, match=r"boxes\.json is not whole COCO"):
        load()


@pytest.mark.parametrize("name", [None, " "])
def test_a_class_without_a_name_is_reported(name):
    path = shapes.save_coco(Path("data"), singles=3, crowds=0) / "train/boxes.json"
    content = json.loads(path.read_text())
    content["categories"][0]["name"] = name
    path.write_text(json.dumps(content))
    with pytest.warns(UserWarning, match="line 1: the object has no class"):
        assert kp.load_dataset(path, test_split=0).class_names == shapes.NAMES[1:]
