import csv
import io
import json
import os
import pickle
import signal
import sys
import weakref
from pathlib import Path

import pytest
from footage import at_call, find_squares, moving, network_camera, save_clip, use_square_detector
from PIL import Image

from keras_pscaps.cli import detect_files
from keras_pscaps.data.clips.reading import Clip
from keras_pscaps.detection.crops import crop_origin
from keras_pscaps.detection.detector import Detector
from keras_pscaps.detection.streams import each_frame

DETECT = ("detect", "--model", "squares")


@pytest.fixture
def photos(monkeypatch):
    use_square_detector(monkeypatch)
    Path("in").mkdir()
    for name, image in zip("abc", moving(3), strict=True):
        image.save(f"in/{name}.png")
    return ["in/a.png", "in/b.png", "in/c.png"]


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def annotated_photos(folder):
    return json.loads(Path(folder, "annotations.json").read_text())["images"]


@pytest.mark.parametrize(
    "places",
    [
        "--draw in/a.png",
        "--draw in/a.png/pictures",
        "--crops in/a.png/finds",
        f"--draw new/{'x' * 300}",
        "--draw one.mp4",
        "--draw finds --crops finds",
        "--draw finds/pictures --crops ./finds",
        "--format coco --out in",
        "--format coco --out in/a.png/set",
        "--format coco --out finds/set --crops finds",
        "--format yolo --out set --draw set/images",
        "--format yolo --out set --crops set/images/finds",
    ],
)
def test_a_place_that_cannot_work_is_refused_before_the_first_photo(photos, cli, places):
    status, printed, messages = cli(*DETECT, "in", *places.split())
    assert (status, printed, messages.count("\n")) == (1, "", 1)
    assert os.listdir() == ["in"]


@pytest.mark.parametrize(
    "places", ["--out set --draw set/pictures", "--out set --draw .", "--draw detections"]
)
def test_places_may_lie_in_one_another(photos, cli, places):
    assert cli(*DETECT, "in", "--format", "coco", *places.split())[0] == 0
    assert (
        len(annotated_photos(places.split()[1])) == len(list(Path().rglob("*_detected.png"))) == 3
    )


def test_it_never_searches_what_it_made(photos, cli):
    save_clip("in/d.mp4", moving(1))
    saves = ("--draw", "in", "--crops", "in/finds", "--format", "coco", "--out", "in/set")
    first = cli(*DETECT, "in", "--json", *saves)[1]
    assert [one["file"] for one in json.loads(first)] == [*photos, "in/d.mp4"]
    assert cli(*DETECT, "in", "--json")[1] == first
    assert cli(*DETECT, *sorted(Path("in").glob("*.*")), "--json")[1] == first
    assert len(json.loads(cli(*DETECT, "in/finds", "--json")[1])) == 4


def test_no_file_name_stops_it_or_starts_a_row(photos, cli):
    names = ["a\r=1+1", "b\n@x", "図" * 83, "図" * 82 + "x", os.fsdecode(b"caf\xe9"), '"a",;', "-"]
    for name in names:
        moving(1)[0].save(f"in/{name}.png", "PNG")
    saves = ("--draw", "pictures", "--crops", "finds", "--format", "voc")
    status, printed, _ = cli(*DETECT, "in", "--csv", *saves)
    rows = csv_rows(printed)
    assert status == 0
    assert [(row["file"][:3], row["class"]) for row in rows] == [("in/", "red")] * 10
    assert [len(os.listdir(f)) for f in ("pictures", "finds/red", "detections/images")] == [10] * 3
    origins = {crop_origin(path).photo for path in Path("finds/red").iterdir()}
    assert origins == {str(path.absolute()) for path in Path("in").iterdir()}


@pytest.mark.parametrize("is_writing", [False, True])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_leaves_whole_results_for_the_same_photos_everywhere(
    photos, cli, monkeypatch, number, is_writing
):
    stop = at_call(2 - is_writing, lambda: signal.raise_signal(number))
    if is_writing:
        monkeypatch.setattr(detect_files, "save_crops", stop)
    else:
        use_square_detector(monkeypatch, stop)
    saves = ("--crops", "finds", "--draw", "pictures", "--format", "coco")
    status, printed, _ = cli(*DETECT, "in", "--json", *saves)
    assert (status, [one["file"] for one in json.loads(printed)]) == (130, photos[:2])
    assert len(annotated_photos("detections")) == len(os.listdir("pictures")) == 2


def test_an_error_midway_leaves_the_table_so_far(photos, cli, monkeypatch):
    use_square_detector(monkeypatch, at_call(2, lambda: open("absent/disk", "w").close()))
    status, printed, _ = cli(*DETECT, "in")
    assert (status, [line.split()[0] for line in printed.splitlines()]) == (
        1,
        ["file", *photos[:2]],
    )


def test_a_video_gives_a_record_for_each_searched_frame(photos, cli):
    save_clip("belt.mp4", moving(7))
    saves = ("--draw", "drawn.mp4", "--crops", "finds", "--format", "coco")
    records = json.loads(cli(*DETECT, "belt.mp4", "--every", 3, "--json", *saves)[1])
    assert [(one["frame"], one["time"], one["objects"][0]["point"]) for one in records] == [
        (0, 0, [10, 20]), (3, 0.12, [16, 20]), (6, 0.24, [22, 20]),
    ]  # fmt: skip
    assert [frame.time for frame in Clip("drawn.mp4")] == pytest.approx([0, 0.12, 0.24])
    assert sorted(crop_origin(path).frame for path in Path("finds/red").iterdir()) == [0, 3, 6]
    images = annotated_photos("detections")
    assert [Image.open(path).size for path in Path("detections/images").iterdir()] == [(96, 64)] * 3
    assert len(images) == 3


def test_it_goes_on_past_a_damaged_video_or_photo(photos, cli):
    cut = save_clip(Path("cut.mp4"), moving(20), movflags="faststart")
    cut.write_bytes(cut.read_bytes()[:-100])
    save_clip("whole.mp4", moving(2))
    Path("in/b.png").write_text("no photo")
    sources = ("cut.mp4", "in", "whole.mp4")
    status, printed, messages = cli(*DETECT, *sources, "--counts", "--csv", "--draw", "drawn")
    places = [(row["file"], row["frame"]) for row in csv_rows(printed)]
    assert places[-4:] == [
        ("in/a.png", ""),
        ("in/c.png", ""),
        ("whole.mp4", "0"),
        ("whole.mp4", "1"),
    ]
    assert (status, "cut short" in messages, "2 of 5" in messages) == (1, True, True)
    assert len(list(Clip("drawn/cut_detected.mp4"))) == len(places) - 4 > 5
    assert len(list(Clip("drawn/whole_detected.mp4"))) == 2


@pytest.mark.slow
def test_a_real_detector_goes_through_pages_and_past_a_broken_link(cli):
    Path("in").mkdir()
    Path("in/a.png").symlink_to("absent")
    first, second = moving(2)
    first.save("in/b.tif", save_all=True, append_images=[second])
    status, printed, messages = cli(
        "detect", "--model", "digits", "in", "--counts", "--csv", "--sizes", 1, 1, "--draw", "drawn"
    )
    assert {(row["file"], row["frame"]) for row in csv_rows(printed)} == {
        ("in/b.tif", "0"),
        ("in/b.tif", "1"),
    }
    assert (status, "a.png" in messages, len(os.listdir("drawn"))) == (1, True, 2)


@pytest.mark.slow
def test_a_real_detector_takes_videos_among_photos():
    moving(1)[0].save("photo.png")
    Path("bad.mp4").write_text("no video")
    sources = [save_clip("belt.mp4", moving(2)), "bad.mp4", "photo.png", Clip("belt.mp4", every=2)]
    with pytest.warns(UserWarning, match="bad.mp4"):
        results = Detector("digits")(sources, sizes=(1, 1), skip_corrupt=True)
    places = [(found.file, found.frame) for found in results]
    assert places == [("belt.mp4", 0), ("belt.mp4", 1), ("photo.png", None), ("belt.mp4", 0)]


def test_a_list_of_a_videos_results_holds_one_picture_and_can_give_each(photos):
    results = list(each_frame(Detector("squares"), Clip(save_clip("belt.mp4", moving(9)), 2)))
    pictures = [weakref.ref(found.image) for found in results]
    assert sum(picture() is not None for picture in pictures) == 1
    for found in pickle.loads(pickle.dumps(results[::-1])):
        assert find_squares(found.image).boxes.tolist() == found.boxes.tolist()


def test_a_streams_password_is_in_no_output(photos, cli):
    with network_camera(moving(5)) as address:
        secret = address.replace("//", "//me:secret@")
        status, printed, messages = cli(*DETECT, secret, "--json", "--crops", "finds")
    assert (status, {one["file"] for one in json.loads(printed)}) == (0, {address})
    assert "secret" not in messages
    assert {crop_origin(path).photo for path in Path("finds/red").iterdir()} == {address}


def test_without_the_extra_a_video_is_named_and_photos_are_still_searched(photos, cli, monkeypatch):
    save_clip("in/d.mp4", moving(1))
    monkeypatch.setitem(sys.modules, "av", None)
    status, printed, messages = cli(*DETECT, "in/d.mp4")
    assert (status, printed, messages.count("\n"), "[video]" in messages) == (1, "", 1, True)
    status, printed, messages = cli(*DETECT, "in", "--json")
    assert (status, len(json.loads(printed)), "d.mp4" in messages) == (1, 3, True)
