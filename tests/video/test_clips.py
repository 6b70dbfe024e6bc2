import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from footage import difference, moving, network_camera, save_clip, serving, squares
from PIL import Image, ImageFilter, ImageOps

from keras_pscaps.data.clips.picking import pick_frames
from keras_pscaps.data.clips.reading import Clip, UnreadableClipError, frame_at
from keras_pscaps.data.clips.sources import is_clip, public_name
from keras_pscaps.data.clips.writing import ClipWriter, is_drawn_clip
from keras_pscaps.errors import InputError

PICTURE = squares(("red", 20, 20), ("blue", 70, 20), side=24)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_frame_is_turned_as_a_player_shows_it(degrees, mirrored):
    (frame,) = Clip(save_clip("clip.mov", [PICTURE], turn=(degrees, mirrored)))
    shown = PICTURE.rotate(degrees, expand=True)
    assert difference(frame.image, ImageOps.mirror(shown) if mirrored else shown) < 4


@pytest.mark.parametrize(("codec", "pixels"), [("libx264", "yuv420p"), ("libx265", "yuv420p10le")])
def test_a_phones_frames_keep_their_uneven_times(codec, pixels):
    save_clip("12:30.MOV", moving(5), [0, 40, 200, 240, 640], codec, pixels)
    frames = list(Clip("12:30.MOV", every=2))
    assert [frame.number for frame in frames] == [0, 2, 4]
    assert [frame.time for frame in frames] == pytest.approx([0, 0.2, 0.64])
    assert difference(frames[2].image, moving(5)[4]) < 3
    assert frame_at("12:30.MOV", 2) == frames[1].image


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts", "h264"])
def test_a_whole_file_is_read_to_its_end(suffix):
    times = [frame.time for frame in Clip(save_clip(f"clip.{suffix}", moving(12)))]
    assert times == pytest.approx(np.arange(12) * 0.04)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_file_that_is_cut_short_gives_its_frames_and_then_says_so(suffix):
    noisy = [Image.effect_noise((96, 64), 40).convert("RGB") for _ in range(30)]
    path = save_clip(Path(f"clip.{suffix}"), noisy, movflags="faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with pytest.raises(UnreadableClipError, match="cut short") as caught:
        frames.extend(Clip(path))
    assert 8 < len(frames) < 20
    assert f"{len(frames)} frame(s)" in str(caught.value)
    with pytest.warns(UserWarning, match="cut short"):
        assert list(pick_frames(path))


def test_what_is_no_clip_is_named(monkeypatch):
    Path("notes.mp4").write_text("no video")
    with pytest.raises(UnreadableClipError, match=r"notes\.mp4 cannot be opened"):
        list(Clip("notes.mp4"))
    with pytest.raises(InputError, match="no file"):
        Clip("absent.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match=r"\[video\]"):
        Clip("notes.mp4")


def test_a_number_is_a_camera_unless_a_folder_has_that_name():
    Path("1").mkdir()
    Path("folder.mp4").mkdir()
    assert [is_clip(name) for name in ("0", "1", 1, "folder.mp4")] == [True, False, True, False]


def test_a_password_is_never_repeated():
    assert public_name("rtsp://me:s@cret@host/a?token=1") == "rtsp://host/a"
    assert public_name("rtsp://host/user=me&password=secret") == "rtsp://host/user=me&"
    with (
        serving(lambda request: request.send_error(404)) as address,
        pytest.raises(UnreadableClipError, match="404") as caught,
    ):
        list(Clip(address.replace("//", "//me:secret@")))
    assert "secret" not in str(caught.value)
    assert caught.value.__suppress_context__


@pytest.mark.parametrize("is_camera", [False, True])
def test_a_live_source_drops_what_a_slow_reader_misses(is_camera, monkeypatch):
    opened = threading.Event()
    images = moving(30) * 4

    def hold_back(number):
        if number == 100:
            opened.wait(10)

    with network_camera(images, hold_back) as address:
        capture = cv2.VideoCapture
        monkeypatch.setattr(cv2, "VideoCapture", lambda number: capture(address))
        clip, frames = Clip(0 if is_camera else address), []
        before = set(threading.enumerate())
        with pytest.raises(UnreadableClipError, match="stopped") if is_camera else nullcontext():
            for frame in clip:
                frames.append(frame)
                if len(frames) == 2:  # busy until the source has ended
                    opened.set()
                    for thread in set(threading.enumerate()) - before:
                        thread.join(10)
    assert clip.is_live
    assert [frames[0].number, frames[2].number, len(frames)] == [0, 119, 3]
    assert difference(frames[2].image, images[119]) < 3


def test_a_file_at_an_address_loses_no_frame():
    content = save_clip(Path("clip.mp4"), moving(20), movflags="faststart").read_bytes()

    def reply(request):
        request.send_response(200)
        request.send_header("Content-Length", len(content))
        request.end_headers()
        request.wfile.write(content)

    with serving(reply) as address:
        clip = Clip(address)
        assert (len(list(clip)), clip.is_live) == (20, False)


def test_a_written_clip_is_what_browsers_play_and_keeps_its_colours_and_times():
    odd = PICTURE.crop((0, 0, 95, 63))
    with ClipWriter("new/drawn.mp4") as writer:
        for seconds in (0, 0.1, 0.5):
            writer.add(odd, seconds)
    frames, content = list(Clip("new/drawn.mp4")), Path("new/drawn.mp4").read_bytes()
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.5])
    assert frames[0].image.getpixel((20, 20)) == pytest.approx(odd.getpixel((20, 20)), abs=6)
    with av.open("new/drawn.mp4") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width) == ("h264", "yuv420p", 96)
    assert content.index(b"moov") < content.index(b"mdat")
    assert is_drawn_clip("new/drawn.mp4")
    assert not is_drawn_clip(save_clip("plain.mp4", [PICTURE]))


def test_one_sharp_frame_of_each_view_is_picked():
    views = [squares(("red", x, 30), ("green", 48, x // 2)) for x in (15, 35, 55, 75)]
    shaken = [view.filter(ImageFilter.GaussianBlur(3)) for view in views]
    images = [image for i in range(3) for image in [shaken[i]] * 7 + [views[i]] * 3]
    save_clip("clip.mp4", [*images, *[shaken[3]] * 10])
    picked = [divmod(frame.number, 10) for frame in pick_frames("clip.mp4", 5)]
    assert [(view, step >= 7) for view, step in picked] == [(0, True), (1, True), (2, True)]
    assert len(list(pick_frames("clip.mp4", 2))) == 2


def test_a_tag_that_is_not_in_utf_8_does_not_stop_a_clip():
    path = save_clip(Path("clip.mp4"), moving(3))
    content = path.read_bytes()
    assert b"Lavf" in content and b"VideoHandler" in content
    path.write_bytes(content.replace(b"Lavf", b"caf\xe9").replace(b"VideoH", b"Vid\xe9oH"))
    assert len(list(Clip(path))) == 3
    assert not is_drawn_clip(path)
