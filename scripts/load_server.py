"""Loads `keras-pscaps serve` with many clients, and compares it with the bare detector.

    python scripts/load_server.py --model run tray.jpg --seconds 300

It prints one JSON object. The server is stopped while every client is waiting for an answer.
The memory is read from /proc, so this needs Linux.
"""

import argparse
import http.client
import json
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras_pscaps as kp
from keras_pscaps.cli.startup import set_up_process

MEMORY_SAMPLES = 10


def bare_rate(detector: kp.Detector, photo: bytes, seconds: float) -> float:
    start, done = time.perf_counter(), 0
    while time.perf_counter() < start + seconds:
        done += len(detector(photo))
    return done / (time.perf_counter() - start)


def post(connection: http.client.HTTPConnection, photo: bytes) -> None:
    connection.request("POST", "/detect", photo)


def outcome(connection: http.client.HTTPConnection, names: list[str]) -> str:
    answer = connection.getresponse()
    body = answer.read()
    if answer.status != 200:
        return f"status {answer.status}"
    return "right" if [one["name"] for one in json.loads(body)[0]["objects"]] == names else "wrong"


def client(port: int, photo: bytes, names: list[str], stop: threading.Event) -> Counter[str]:
    connection, outcomes = http.client.HTTPConnection("127.0.0.1", port), Counter[str]()
    while not stop.is_set():
        try:
            post(connection, photo)
            outcomes[outcome(connection, names)] += 1
        except (OSError, http.client.HTTPException) as error:
            outcomes[type(error).__name__] += 1
            connection.close()
    connection.close()
    return outcomes


def resident_mebibytes(process: subprocess.Popen[str]) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) // 1024


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("photo", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--clients", type=int, default=32)
    args = parser.parse_args()
    command = [sys.executable, "-m", "keras_pscaps", "serve", "--model", args.model, "--port", "0"]
    # The command line sets this for the server, and the bare detector must have it too.
    set_up_process()
    photo, detector = args.photo.read_bytes(), kp.Detector(args.model)
    names = detector(photo)[0].names
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(
                int(at[1])
                for line in server.stderr or ()
                if (at := re.search(r"Listening on .*?:(\d+)", line))
            )
            connections = [
                http.client.HTTPConnection("127.0.0.1", port) for _ in range(args.clients)
            ]
            post(connections[0], photo)
            outcome(connections[0], names)
            connections[0].close()
            bare = [bare_rate(detector, photo, args.seconds / 10)]
            stop, memory, start = threading.Event(), [], time.perf_counter()
            with ThreadPoolExecutor(args.clients) as pool:
                clients = [pool.submit(client, port, photo, names, stop) for _ in connections]
                try:
                    for _ in range(MEMORY_SAMPLES):
                        time.sleep(args.seconds / MEMORY_SAMPLES)
                        memory.append(resident_mebibytes(server))
                finally:
                    stop.set()
            outcomes = sum((one.result() for one in clients), Counter[str]())
            served = outcomes["right"] / (time.perf_counter() - start)
            bare.append(bare_rate(detector, photo, args.seconds / 10))
            for connection in connections:
                post(connection, photo)
            at_stop = Counter([outcome(connections[0], names)])
        finally:
            server.terminate()
        at_stop.update(outcome(connection, names) for connection in connections[1:])
    result = {
        "answers": outcomes,
        "photos_a_second": round(served, 2),
        "share_of_bare": [round(served / rate, 3) for rate in bare],
        "memory_mebibytes": memory,
        "answers_at_stop": at_stop,
        "exit_status": server.returncode,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
