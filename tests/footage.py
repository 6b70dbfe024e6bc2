"""Tiny videos and streams of coloured squares, and a detector of such squares."""

import io
import itertools
import threading
import time
import warnings
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
from PIL import Image
from scipy import ndimage

from keras_pscaps.data.decode import UnreadableImageError, open_image
from keras_pscaps.detection.detections import Detections
from keras_pscaps.detection.detector import Detector
from keras_pscaps.detection.search import Search

COLOURS = {"red": (230, 20, 20), "green": (20, 230, 20), "blue": (20, 20, 230)}


def squares(*placed, size=(96, 64), side=12):
    """Each of `placed` is a colour's name, and the x and y of a centre."""
    image = Image.new("RGB", size, (40, 40, 40))
    for name, x, y in placed:
        left, top = round(x - side / 2), round(y - side / 2)
        image.paste(COLOURS[name], (left, top, left + side, top + side))
    return image


def moving(count):
    return [squares(("red", 10 + 2 * step, 20)) for step in range(count)]


def save_clip(path, images, times=None, codec="libx264", pixels="yuv420p", turn=None, **options):
    """`times` are in milliseconds, and `turn` is the metadata's (degrees, mirrored)."""
    with av.open(f"file:{path}", "w", options=options) as container:
        settings = {"preset": "ultrafast"}
        settings |= {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = container.add_stream(codec, 25, settings, time_base=Fraction(1, 1000))
        encoder = stream.codec_context
        (encoder.width, encoder.height), encoder.pix_fmt = images[0].size, pixels
        if turn:
            stream.set_display_rotation(*turn)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = times[number] if times else 40 * number, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@contextmanager
def serving(reply):
    """Yields the address of a server on loopback, which calls `reply` with each request."""
    methods = {"do_GET": reply, "log_message": lambda *_: None}
    handler = type("Handler", (BaseHTTPRequestHandler,), methods)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/live"
        finally:
            server.shutdown()


def network_camera(images, before=lambda number: time.sleep(0.01)):
    """Sends JPEGs as such cameras do, and calls `before` ahead of each."""

    def reply(request):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
        request.end_headers()
        with suppress(ConnectionError):
            for number, image in enumerate(images):
                before(number)
                image.save(jpeg := io.BytesIO(), "JPEG", quality=95)
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n"
                request.wfile.write(head.encode() + b"\r\n" + jpeg.getvalue() + b"\r\n")

    return serving(reply)


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def find_squares(image, file=None):
    pixels, labels, boxes = np.asarray(image.convert("RGB")), [], []
    for label in range(len(COLOURS)):
        for rows, columns in ndimage.find_objects(ndimage.label(pixels[..., label] > 140)[0]):
            labels.append(label)
            boxes.append([columns.start, rows.start, columns.stop, rows.stop])
    boxes, scores = np.array(boxes, float).reshape(-1, 4), np.full(len(labels), 0.9)
    return Detections(
        np.array(labels, int), scores, boxes, [*COLOURS], image.size[::-1], file, image
    )


def use_square_detector(monkeypatch, before=lambda: None):
    """Every `Detector` then finds squares, with no network, and calls `before` for each picture."""

    def each(self, images, skip_corrupt=False, threshold=None, **_):
        for source in [images] if isinstance(images, bytes | Image.Image) else images:
            before()
            try:
                image = open_image(io.BytesIO(source) if isinstance(source, bytes) else source)
            except UnreadableImageError as error:
                if not skip_corrupt:
                    raise
                warnings.warn(str(error), stacklevel=1)
                continue
            found = find_squares(image, source if isinstance(source, str) else None)
            yield found[found.scores >= (threshold or 0.5)]

    def find(self, image, search):
        return next(each(self, image, threshold=search.threshold))

    info = {"class_names": [*COLOURS], "threshold": 0.5, "turns": 0, "grid": {"object_size": 12}}
    monkeypatch.setattr(Detector, "__init__", lambda self, model: setattr(self, "info", info))
    monkeypatch.setattr(Detector, "each", each)
    monkeypatch.setattr(Detector, "find", find)
    monkeypatch.setattr(Detector, "search", lambda _, **options: Search.of(info, **options))


def at_call(number, action):
    """A function that does nothing, except on that call, counted from 0."""
    calls = itertools.count()
    return lambda *_: next(calls) == number and action()
