import io
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests
from footage import squares, use_square_detector
from PIL import Image

from keras_pscaps.detection.detector import Detector
from keras_pscaps.server.app import Limits, create_app
from keras_pscaps.server.listening import Server, address_of, bound_socket

GUIDE = Path(__file__).parents[2] / "docs/http.md"


def encoded(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def photo(x=20):
    return encoded(squares(("red", x, 20)))


def pages(count, side):
    first, *rest = [Image.new("1", (side, side))] * count
    return encoded(first, "TIFF", save_all=True, append_images=rest, compression="group4")


@pytest.fixture(autouse=True)
def _direct(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    use_square_detector(monkeypatch)


@contextmanager
def running(queue=32):
    limits = Limits(megabytes=0.1, megapixels=1, queue=queue, upload_seconds=5)
    with bound_socket("127.0.0.1", 0) as listener, ThreadPoolExecutor(1) as pool:
        server = Server(create_app(Detector("squares"), limits), listener)
        pool.submit(server.run_until_stopped)
        try:
            yield address_of(listener)
        finally:
            server.should_exit = True


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def in_hand(address):
    return requests.get(f"{address}/health").json()["queue"]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_guides_curl_lines_get_what_detect_prints(cli):
    squares(("red", 20, 20), ("blue", 60, 40)).save("tray.jpg")
    (printed,) = json.loads(cli("detect", "--model", "squares", "tray.jpg", "--json")[1])
    lines = re.findall(r"^\$ (curl .*)", GUIDE.read_text(), re.MULTILINE)
    with running() as address:
        commands = [shlex.split(line.replace("http://127.0.0.1:8000", address)) for line in lines]
        answers = [json.loads(subprocess.check_output(command)) for command in commands]
        routes = requests.get(f"{address}/openapi.json").json()["paths"]
        page = requests.get(address).text
    assert answers == [[printed], [printed | {"file": None}]]
    assert (len(printed["objects"]), sorted(routes)) == (2, ["/detect", "/health"])
    assert "openapi.json" in page


def test_each_of_many_clients_gets_its_own_answer():
    with running() as address, ThreadPoolExecutor(32) as pool:
        answers = list(
            pool.map(lambda x: requests.post(f"{address}/detect", photo(x)), range(10, 74))
        )
        strict = requests.post(f"{address}/detect?threshold=0.95", photo())
    assert [answer.json()[0]["objects"][0]["point"][0] for answer in answers] == [*range(10, 74)]
    assert strict.json()[0]["objects"] == []


def test_each_bad_request_gets_its_status_and_frees_its_place():
    noisy = encoded(Image.effect_noise((99, 99), 50))
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    cases = [
        ({"data": bytes(100_001)}, 413, "0.1 megabytes"),
        ({"data": iter([bytes(60_000)] * 2)}, 413, "0.1 megabytes"),
        ({"files": {"file": bytes(100_001)}}, 413, "0.1 megabytes"),
        ({"data": encoded(Image.new("1", (1001, 1000)))}, 413, "1 megapixels"),
        ({"data": pages(33, side=2)}, 413, "32 pages"),
        ({"data": pages(2, side=800)}, 413, "1 megapixels"),
        ({"data": b"no picture"}, 415, "JPEG"),
        ({"data": noisy[:3000]}, 400, "truncated"),
        ({}, 400, "no photo"),
        ({"files": {"a": photo(), "b": photo()}}, 400, "one file"),
        ({"data": b"no form", "headers": form}, 400, "one file"),
        ({"data": photo(), "params": {"threshold": "nan"}}, 422, "threshold"),
    ]
    with running(queue=1) as address:
        for request, status, cause in cases:
            answer = requests.post(f"{address}/detect", **request)
            assert (answer.status_code, cause in answer.text) == (status, True), answer.text
            assert "BytesIO" not in answer.text
        with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as gone:
            gone.sendall(b"POST /detect HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\nhalf")
            wait_for(lambda: in_hand(address) == 1)
        wait_for(lambda: in_hand(address) == 0)
        assert requests.post(f"{address}/detect", photo()).ok


def test_a_full_queue_refuses_at_once_and_a_stop_finishes_what_waits(cli, monkeypatch):
    free, started = threading.Event(), []
    listen = Server.__init__

    def note_address(self, app, listener):
        listen(self, app, listener)
        free.clear()
        started.append((self, address_of(listener)))

    def use_and_stop():
        wait_for(lambda: started)
        server, address = started[0]
        try:
            waiting = [pool.submit(requests.post, f"{address}/detect", photo()) for _ in range(2)]
            wait_for(lambda: in_hand(address) == 2)
            refused = requests.post(f"{address}/detect", photo())
        finally:
            os.kill(os.getpid(), signal.SIGTERM)
            wait_for(lambda: server.should_exit and not server.servers[0].is_serving())
            free.set()
        return [answer.status_code for answer in (refused, *(one.result() for one in waiting))]

    free.set()
    use_square_detector(monkeypatch, lambda: free.wait(30))
    monkeypatch.setattr(Server, "__init__", note_address)
    with ThreadPoolExecutor(3) as pool:
        statuses = pool.submit(use_and_stop)
        status, _, messages = cli("serve", "--model", "squares", "--port", 0, "--queue", 2)
    assert (status, statuses.result()) == (0, [503, 200, 200])
    assert "Listening on http://127.0.0.1:" in messages


def test_a_taken_port_and_a_missing_extra_are_named(cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, messages = cli("serve", "--model", "squares", "--port", taken.getsockname()[1])
    assert (status, "another --port" in messages) == (1, True)
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "[serve]" in cli("serve", "--model", "squares")[2]
