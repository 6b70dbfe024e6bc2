"""What is saved for a labelling tool opens there, reads back here, and gives nothing away."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import make_class_folders, noise
from labelled_sets import BOX, photo, read, write
from PIL import Image

import keras_pscaps as kp
from keras_pscaps.data.decode import open_image
from keras_pscaps.data.readers.image_files import find_files
from keras_pscaps.detection.writers import AnnotationWriter
from keras_pscaps.reporting.found_boxes import found_boxes_content


def finds(file, box=BOX):
    size = open_image(file).size[::-1]
    return kp.Detections(
        np.array([1]), np.ones(1), np.array([box]), ["no", "a <b>"], size, str(file)
    )


@pytest.mark.parametrize("form", ["coco", "yolo", "voc"])
def test_any_file_name_reads_back_without_a_word(form):
    names = ["download", "back\\slash.png", "a\r b.png", "classes.png", "train.png", "a.jpg.png"]
    names += ["a.png", "x/A.png", "# .png", "図" * 83 + ".png", "x/" + "図" * 83 + ".png"]
    Path("x").mkdir()
    for name in names:
        Image.new("L", (80, 40)).save(name, "PNG")
    found, said = read(kp.save_annotations([finds(name) for name in names], "out", form))
    assert (list(found.values()), said) == ([[("a <b>", BOX)]] * len(names), "")
    assert {key.partition(":")[0] for key in found} == {"train"}


def test_the_files_have_what_cvat_and_ultralytics_require():
    photo("a.png")
    for form in ("coco", "yolo", "voc"):
        kp.save_annotations([finds("a.png", [-5, 0, 40, 50])], form, form)
    (row,) = json.loads(Path("coco/annotations.json").read_text())["annotations"]
    assert (row["segmentation"], row["iscrowd"], row["category_id"]) == ([], 0, 2)
    settings = yaml.safe_load(Path("yolo/data.yaml").read_text())
    assert settings == {"train": "images", "val": "images", "names": ["no", "a <b>"]}
    assert np.loadtxt("yolo/labels/a.txt").tolist() == [1, 0.25, 0.5, 0.5, 1]
    assert Path("voc/ImageSets/Main/default.txt").read_text() == "a\n"


@pytest.mark.parametrize("name", ["a.jpg", "progressive.jpg", "a.png", "a.webp"])
def test_a_copy_keeps_its_picture_and_loses_its_position(name):
    exif = Image.Exif()
    exif[0x0112], exif[0x8825] = 6, {1: "N", 2: (48.0, 8.0, 15.0), 28: "SECRET"}
    options = {"exif": exif, "xmp": b"SECRET", "comment": "SECRET", "progressive": name[0] == "p"}
    Image.fromarray(noise(80, 40, 3)).save(name, **options)
    Path(name).write_bytes(Path(name).read_bytes() * (2 if name.endswith("jpg") else 1))
    (copy,) = kp.save_annotations([finds(name)], "out").glob("images/*")
    assert b"SECRET" in Path(name).read_bytes()
    assert b"SECRET" not in copy.read_bytes()
    assert set(Image.open(copy).getexif()) <= {0x0112}
    np.testing.assert_array_equal(open_image(copy), open_image(name))


def test_an_interruption_leaves_a_valid_set_and_other_output_may_lie_inside():
    photo("a.png")
    with pytest.raises(KeyboardInterrupt), AnnotationWriter("out", "yolo") as writer:
        writer.check_apart("out/pictures")
        with pytest.raises(kp.InputError, match="annotations in out need"):
            writer.check_apart("out/images")
        write("out/pictures/notes.md", "mine")
        writer.add(finds("a.png"))
        raise KeyboardInterrupt
    assert read("out") == ({"train:images/a.png": [("a <b>", BOX)]}, "")


def test_a_saved_set_among_class_folders_is_no_class_and_is_not_searched():
    root = make_class_folders(Path("d"), per_class=1)
    kp.save_annotations([finds("d/cat/0.png", [1, 1, 9, 9])], "d/detections")
    assert len(find_files(root)) == 3
    with pytest.warns(UserWarning, match="`detect` saved"):
        assert kp.load_dataset(root, task="detect").class_names == ["cat", "dog", "owl"]


def test_found_boxes_find_their_photos_after_the_run_has_moved():
    data = Path("project/data/photos").absolute()
    photo(data / "nut/a.png")
    content = found_boxes_content([finds(data / "nut/a.png")], ["train"], [data])
    assert content["images"][0]["file_name"] == "nut/a.png"
    write("project/run/found_boxes.json", content)
    write(
        "project/run/config.json",
        {"versions": {"keras_pscaps": "1"}, "config": {"data": str(data)}},
    )
    shutil.copytree("project/run", "far/away")
    assert list(read("far/away/found_boxes.json")[0]) == [
        "train:../../project/data/photos/nut/a.png"
    ]
    Path("project").rename("moved")
    assert list(read("moved/run/found_boxes.json")[0]) == ["train:../data/photos/nut/a.png"]
