import io
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from footage import COLOURS, moving, save_clip, squares
from PIL import Image, ImageColor

from keras_pscaps.detection.crops import CropOrigin, class_folder, crop_origin, save_crops
from keras_pscaps.detection.detections import Detections
from keras_pscaps.errors import InputError
from keras_pscaps.reporting.boxes import class_colours

BOXES = [[14, 24, 26, 36], [44, 34, 56, 46], [74, 44, 86, 56]]


@pytest.fixture
def found():
    """In a photo that is stored on its side, as a phone's is."""
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = squares(("red", 20, 30), ("blue", 50, 40), ("red", 80, 50))
    upright.rotate(90, expand=True).save("photo.png", exif=exif)
    scores, boxes = np.float32([0.9, 0.8, 0.7]), np.float32(BOXES)
    return Detections(np.array([0, 2, 0]), scores, boxes, list(COLOURS), (64, 96), "photo.png")


def test_results_filter_by_name(found):
    for reds in (found[found.names == "red"], found[found.names != "blue"], found["red"]):
        assert reds.boxes.tolist() == BOXES[::2]
    assert len(found[(found.names == "red") & (found.scores > 0.75)]) == 1
    assert found[found.names.isin(["blue", "green"])].names == ["blue"]
    none = found["green"]
    assert len(none[none.names == "red"]) == 0
    with pytest.raises(InputError, match="Choose from: red"):
        found["rde"]
    with pytest.raises(InputError, match="isin"):
        found[found.names == ["red", "blue"]]


def test_names_are_still_a_list(found):
    names = found.names
    assert (names == ["red", "blue", "red"]) is (names == found.names) is True
    assert (names != ["red"]) is True
    assert (names.index("blue"), names.count("red"), "red" in names) == (1, 2, True)
    assert json.dumps(names) == str(names).replace("'", '"') == '["red", "blue", "red"]'


def test_open_data_follows_its_objects(found):
    reds = found.with_data(track=[7, 8, 9], note=["a", "b", "c"])["red"]
    assert reds.to_json()["objects"][1] == {
        "name": "red", "score": 0.7, "point": [80, 50], "box": BOXES[2], "track": 9, "note": "c",
    }  # fmt: skip
    table, theirs = reds.to_pandas(), reds.to_supervision()
    assert table.loc[1, ["file", "class", "x", "bottom", "track"]].tolist() == [
        "photo.png", "red", 80, 56, 9,
    ]  # fmt: skip
    assert (theirs.xyxy.tolist(), theirs.tracker_id.tolist()) == (BOXES[::2], [7, 9])
    assert theirs["class_name"].tolist() == ["red", "red"]
    assert list(reds[:0].to_pandas()) == list(table)
    assert len(reds[:0].to_supervision()) == 0
    for wrong in ({"track": [1]}, {"score": [1, 2, 3]}):
        with pytest.raises(InputError):
            found.with_data(**wrong)


def test_a_missing_library_is_named(found, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        found.to_pandas()


def test_crops_show_their_objects(found):
    assert [crop.getcolors() for crop in found.crops()] == [
        [(144, COLOURS[name])] for name in found.names
    ]
    outside = replace(found[0], boxes=np.array([[95.9, -5, 120, 0]]))
    assert outside.crops()[0].size == (1, 1)


def test_a_frame_is_read_again_from_its_video(found):
    again = replace(found, file=save_clip("clip.mp4", moving(20)), frame=19)
    assert again.image.getpixel((48, 20)) == pytest.approx(COLOURS["red"], abs=12)


def test_pictures_mark_each_object_and_leave_the_photo_alone(found):
    photo = found.image
    kept = replace(found, _image=photo, class_names=["$\\frac\n\udc80", "", "図" * 500])
    picture, colours = kept.annotated(), class_colours(found.labels)
    assert (picture.size, photo) == (photo.size, found.image)
    assert picture.getpixel((14, 35)) == ImageColor.getrgb(colours[0])
    assert picture.getpixel((56, 45)) == ImageColor.getrgb(colours[1])
    assert Image.open(io.BytesIO(found._repr_png_())).width == 640
    assert replace(found, file=None)._repr_png_() is None
    assert found.plot().axes[0].get_title() == "3 object(s): red ×2, blue ×1"


def test_a_crop_remembers_its_origin_wherever_it_is_moved(found):
    paths = save_crops(found, "finds")
    assert [path.parent.name for path in paths] == found.names
    assert not {*paths} & {*save_crops(found, "finds")}
    origin = CropOrigin(str(Path("photo.png").absolute()), tuple(BOXES[1]), "blue", 0.8, None)
    assert crop_origin(paths[1].rename("renamed.jpg")) == origin
    assert crop_origin("photo.png") is crop_origin("absent.png") is None


def test_every_class_gets_a_folder_of_its_own():
    plain = ["ace", "test tube", "5 €", "50%", "図", "console"]
    assert [class_folder(name) for name in plain] == plain
    odd = ["..", ".", "", "a/b", "a\\b", "/", "_not", "NUL", "x" * 300, "x" * 301, "\udc80", "\0"]
    for name in odd:
        Path(class_folder(name)).mkdir()
    assert len([path for path in Path().glob("[!._]*") if path.is_dir()]) == len(odd)
