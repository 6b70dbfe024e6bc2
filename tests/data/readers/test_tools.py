"""What each labelling tool exports, and the files that could be read in two ways."""

import re
from pathlib import Path

import pytest
from labelled_sets import BOX, ROW, coco, photo, read, voc, voc_object, write

NUT = [("nut", BOX)]
TURNED = [("nut", [12, 18, 28, 38])]  # BOX turned by 90° about its centre, and rounded
YAML = "train: images\nnames: [nut]\n"


def make(files):
    """A photo is given as None, or as the options of `photo`."""
    for name, content in files.items():
        if name.lower().endswith((".png", ".jpg")):
            photo(Path("d", name), **content or {})
        else:
            write(Path("d", name), content)


def cvat(shapes):
    image = f'<image name="a.png" width="80" height="40">{shapes}</image>'
    return {"images/a.png": None, "annotations.xml": f"<annotations>{image}</annotations>"}


def yolo_rows(rows, settings=""):
    return {"images/a.png": None, "labels/a.txt": rows, "data.yaml": YAML + settings}


def label_studio(**more):
    content = coco({"../../media/upload/1/a.jpg": NUT}, size=(40, 80), **more)
    turned = {"size": (40, 80), "orientation": 6}
    return {
        "images/a.jpg": turned,
        "result.json": content | {"info": {"contributor": "Label Studio"}},
    }


ROTATION = (
    "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
)
SILENT = {
    "CVAT's turned box": (
        cvat('<box label="nut" xtl="10" ytl="20" xbr="30" ybr="35" rotation="90.00"/>'),
        {"train:images/a.png": TURNED},
    ),
    "CVAT's other shapes": (
        cvat(
            '<polygon label="nut" points="10,20;30,25;20,35"/>'
            '<mask label="a" rle="0, 4" left="1" top="2" width="3" height="4"/>'
            '<ellipse label="b" cx="20" cy="20" rx="10" ry="5" rotation="45"/>'
        ),
        {"train:images/a.png": [*NUT, ("a", [1, 2, 4, 6]), ("b", [12, 12, 28, 28])]},
    ),
    "CVAT's track": (
        {
            "images/frame_000003.PNG": None,
            "images/frame_000004.PNG": None,
            "annotations.xml": '<annotations><track label="nut">'
            '<box frame="3" outside="0" xtl="10" ytl="20" xbr="30" ybr="35"/>'
            '<box frame="4" outside="1" xtl="1" ytl="2" xbr="3" ybr="3"/></track></annotations>',
        },
        {"train:images/frame_000003.PNG": NUT, "train:images/frame_000004.PNG": []},
    ),
    "CVAT's COCO with its own subsets": (
        {
            "images/day1/a.png": None,
            "images/day2/a.png": None,
            "annotations/instances_day1.json": coco({"a.png": NUT}),
            "annotations/instances_day2.json": coco({"a.png": NUT}, attributes={"rotation": 90}),
        },
        {"train:images/day1/a.png": NUT, "train:images/day2/a.png": TURNED},
    ),
    "CVAT's VOC": (
        {
            "JPEGImages/cam1/a.png": None,
            "JPEGImages/cam2/a.png": None,
            "SegmentationClass/cam1/a.png": None,
            "Annotations/cam1/a.xml": voc("cam1/a.png"),
            "Annotations/cam2/a.xml": voc("cam2/a.png", [("nut", BOX, ROTATION)]),
            "ImageSets/Main/Train.txt": "cam1/a",
            "ImageSets/Main/nut_Train.txt": "cam1/a  1",
            "ImageSets/Main/Validation.txt": "cam2/a",
            "ImageSets/Segmentation/Train.txt": "cam1/a",
            "labelmap.txt": "nut:1,2,3::",
        },
        {"train:JPEGImages/cam1/a.png": NUT, "validation:JPEGImages/cam2/a.png": TURNED},
    ),
    "Label Studio's portrait photo": (label_studio(), {"train:images/a.jpg": NUT}),
    "Label Studio's polygon on one": (
        label_studio(segmentation=[[10, 20, 30, 20, 30, 35]]),
        {"train:images/a.jpg": [("nut", [20, 10, 60, 18])]},
    ),
    "labelImg with one folder of labels": (
        {
            "nut/1.png": None,
            "bolt/2.png": None,
            "saved/1.xml": voc("1.png", more="<folder>nut</folder>"),
            "saved/2.xml": voc("2.png", more="<folder>gone</folder>"),
        },
        {"train:nut/1.png": NUT, "train:bolt/2.png": NUT},
    ),
    "YOLO labels in a folder of any name": (
        {"shots/a.png": None, "saved/a.txt": ROW, "saved/classes.txt": "nut"},
        {"train:shots/a.png": NUT},
    ),
    "Roboflow's Darknet": (
        {
            f"{split}/{name}": content
            for split in ("train", "valid")
            for name, content in {"a.jpg": None, "a.txt": ROW, "_darknet.labels": "nut"}.items()
        },
        {"train:train/a.jpg": NUT, "validation:valid/a.jpg": NUT},
    ),
    "Darknet's lists without obj.data": (
        {"obj/a.png": None, "obj/b.png": None, "obj/a.txt": ROW, "obj/b.txt": ROW}
        | {"obj.names": "nut", "train.txt": "C:\\x\\obj\\a.png", "test.txt": "data/obj/b.png"},
        {"train:obj/a.png": NUT, "test:obj/b.png": NUT},
    ),
    "Darknet's own folders": (
        {"data/obj/a.png": None, "data/obj/a.txt": ROW, "data/train.txt": "data/obj/a.png"}
        | {"data/obj.names": "nut"}
        | {"cfg/obj.data": "train = data/train.txt\nnames = data/obj.names"},
        {"train:data/obj/a.png": NUT},
    ),
    "VOCdevkit with Darknet's lists": (
        {"VOC2007/JPEGImages/a.png": None, "VOC2007/Annotations/a.xml": voc("a.png")}
        | {"2007_test.txt": "VOCdevkit/VOC2007/JPEGImages/a.png"},
        {"test:VOC2007/JPEGImages/a.png": NUT},
    ),
    "classes called test": (
        {"test/a.png": None, "test/a.xml": voc("a.png", [("test", BOX)])}
        | {"test kit/a.png": None, "test kit/a.xml": voc("a.png")},
        {"train:test/a.png": [("test", BOX)], "train:test kit/a.png": NUT},
    ),
    "splits with a name before them": (
        {"nuts_train/a.png": None, "nuts_train/a.xml": voc("a.png")}
        | {"nuts_val/a.png": None, "nuts_val/a.xml": voc("a.png")},
        {"train:nuts_train/a.png": NUT, "validation:nuts_val/a.png": NUT},
    ),
    "two formats, each for some photos": (
        {"a.png": None, "a.xml": voc("a.png"), "b.png": None, "b.txt": ROW, "classes.txt": "nut"},
        {"train:a.png": NUT, "train:b.png": NUT},
    ),
    "a score and a track": (yolo_rows(ROW[:-1] + " .93 7"), {"train:images/a.png": NUT}),
    "key points": (yolo_rows(ROW[:-1] + " .2 .6 2 0 0 0"), {"train:images/a.png": NUT}),
    "stated key points": (
        yolo_rows(ROW[:-1] + " .2 .6 .3 .7", "kpt_shape: [2, 2]"),
        {"train:images/a.png": NUT},
    ),
    "a turned box's corners": (
        yolo_rows("0 .25 .5 .375 .6875 .25 .875 .125 .6875"),
        {"train:images/a.png": NUT},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", SILENT)
def test_exports_load_without_a_word(name):
    files, expected = SILENT[name]
    make(files)
    assert read() == (expected, "")


NAMED = {
    "class folders beside a labelled one": (
        {"nut/a.png": None, "nut/a.txt": ROW, "nut/classes.txt": "nut", "bolt/b.png": None},
        {"train:nut/a.png": NUT},
        r"Ignored 1 photo.*\n.*bolt/b\.png",
    ),
    "a folder that is gone": (
        {"monday/a.png": None, "monday/b.png": None}
        | {"boxes.json": coco({"tuesday/a.png": NUT, "monday/b.png": NUT})},
        {"train:monday/b.png": NUT},
        "no photo 'tuesday/a.png'. The one of that name in .*monday is another",
    ),
    "a mask of a missing photo's name": (
        {"JPEGImages/a.jpg": None, "SegmentationClass/b.png": None}
        | {"Annotations/a.xml": voc("a.jpg"), "Annotations/b.xml": voc("b.jpg")},
        {"train:JPEGImages/a.jpg": NUT},
        "no photo 'b'",
    ),
    "a split that is gone": (
        yolo_rows(ROW, "val: ../other/images"), {"train:images/a.png": NUT}, "leads nowhere"
    ),
    "a repeated row": (yolo_rows(2 * ROW), {"train:images/a.png": NUT}, r"repeat.*\n.*line 2"),
    "a point": (cvat('<points label="nut" points="1,2"/>'), None, "outline no object"),
    "a stretched photo": (
        {"a.png": {"size": (80, 80)}, "a.xml": voc("a.png"), "b.png": None, "b.xml": voc("b.png")},
        {"train:b.png": NUT},
        "is 80×40 pixels, but it is 80×80",
    ),
    "a tool that ignores EXIF, on a photo that is upside down": (
        {"a.jpg": {"orientation": 6}, "b.jpg": {"orientation": 3}}
        | {"a.xml": voc("a.jpg"), "b.xml": voc("b.jpg")},
        {"train:a.jpg": [("nut", [5, 10, 20, 30])], "train:b.jpg": [("nut", [50, 5, 70, 20])]},
        "Used 2 photo.* without their EXIF",
    ),
    "only crowds": (
        {"a.png": None, "a.json": coco({"a.png": NUT}, iscrowd=1)}, {"train:a.png": NUT}, "iscrowd"
    ),
    "a format that is not read": (
        {"a.png": None, "a.xml": voc("a.png"), "b.json": {"shapes": []}},
        {"train:a.png": NUT},
        r"not read.*\n.*b\.json",
    ),
    "a backup": (
        {"a.png": None, "a.json": coco({"a.png": NUT}), "old/a.json": coco({"a.png": []})},
        None,
        r"different boxes in .*d/a\.json and in .*old/a\.json.*--data",
    ),
    "two photos for one label": (
        yolo_rows(ROW) | {"images/a.jpg": None}, None, r"could be for .*a\.jpg or for .*a\.png"
    ),
    "a filename that is another photo's": (
        {"a.png": None, "b.png": None, "a.xml": voc("b.png")}, None, r"its `filename` is b\.png"
    ),
    "two numberings": (
        yolo_rows(ROW) | {"labels/classes.txt": "bolt\nnut"}, None, "number the classes differently"
    ),
    "no names": ({"a.png": None, "a.txt": ROW}, None, "Add a classes.txt"),
    "classes from 1": (yolo_rows("1" + ROW[1:]), None, "count from 1"),
    "key points or a polygon": (
        yolo_rows("0 .7 .7 .2 .2 .65 .7 .75 .72"), None, "`task: segment`.*`kpt_shape`"
    ),
    "shares": ({"a.png": None, "a.xml": voc("a", [("a", [0, 0, 0.5, 0.5])])}, None, "shares"),
    "two corners in COCO": (
        {"a.png": None, "a.json": coco({"a.png": NUT}, bbox=BOX, area=300)}, None, "two corners"
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", NAMED)
def test_what_is_left_out_or_unclear_is_named(name):
    files, expected, message = NAMED[name]
    make(files)
    found, said = read()
    assert found == expected
    assert re.search(message, said), said


def test_another_encoding_that_is_valid_utf8_by_chance_is_not_garbled():
    photo("d/a.png")
    text = f'<?xml version="1.0" encoding="GBK"?><annotation>{voc_object("猫")}</annotation>'
    write("d/a.xml", text, "gbk")
    assert "is not text in UTF-8" in read()[1]


def test_a_stated_path_beats_a_folder_that_ends_the_same_way():
    for version in ("v1", "v2"):
        photo(f"{version}/images/val/{version}.png")
        write(f"{version}/labels/val/{version}.txt", ROW)
    write("v1/both.yaml", "train: images/val\nval: ../v2/images/val\nnames: [nut]")
    expected = {"train:images/val/v1.png": NUT, "validation:../v2/images/val/v2.png": NUT}
    assert read("v1/both.yaml") == (expected, "")
