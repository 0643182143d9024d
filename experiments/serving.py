"""What an export and `vrcda serve` cost, and whether the server lasts.

  python -m experiments.serving speed --export_dir=export --images=photos
  python -m experiments.serving soak --export_dir=export --images=photos

`speed` takes its measures in turns, so that a drift of the machine touches all alike, and prints medians.
`soak` sends one photo a request, spoils every tenth request, and watches the server's memory.
"""

import argparse
import base64
import contextlib
import http.client
import io
import json
import pathlib
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil
import tensorflow as tf
from PIL import Image

from tfrecords_tools import encoders
from tfrecords_tools.io import photos
from vrcda_tf.inference import export_folder
from vrcda_tf.inference.model import BATCH_SIZE

PHOTOS, CLIENTS = 64, 32


class Served:
    """A `vrcda serve` process. Each thread that asks keeps a connection of its own."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        self._host = process.stdout.readline().strip().rpartition("//")[2]
        self._process, self._local = psutil.Process(process.pid), threading.local()

    def ask(self, body: bytes) -> tuple[int, Any]:
        """The status, and the caption or the error."""
        if time.monotonic() > getattr(self._local, "fresh_until", 0):  # The server closes idle connections.
            self._local.connection = http.client.HTTPConnection(self._host)
        self._local.connection.request("POST", f"/v1/models/{export_folder.MODEL_NAME}:predict", body)
        response = self._local.connection.getresponse()
        answer, self._local.fresh_until = json.load(response), time.monotonic() + 1
        return response.status, answer.get("error") or answer["predictions"][0]["caption"]

    def ask_at_once(self, bodies: Sequence[bytes]) -> list[tuple[int, Any]]:
        with ThreadPoolExecutor(CLIENTS) as clients:
            return list(clients.map(self.ask, bodies))

    def gigabytes(self) -> float:
        return self._process.memory_info().rss / 1e9


@contextlib.contextmanager
def serve(version: str) -> Iterator[Served]:
    command = [sys.executable, "-m", "vrcda_tf", "serve", f"--model_dir={version}", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Served(process)
        finally:
            process.terminate()


def request(photo: bytes) -> bytes:
    return json.dumps({"instances": [{"b64": base64.b64encode(photo).decode()}]}).encode()


def caption(model: Any, batch: Sequence[bytes]) -> list[str]:
    found = model.signatures["serving_default"](image_bytes=tf.constant(batch))
    return [text.decode() for text in found["caption"].numpy()]


def seconds(function: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def speed(version: str, server: Served, images: list[bytes], rounds: int) -> None:
    model, bodies = tf.saved_model.load(version), [request(image) for image in images]
    stored = export_folder.Export.open(version).encoder
    assert stored
    encoder = encoders.load(encoders.EncoderSpec(stored["name"], stored["grid"]))
    batches = [images[start : start + BATCH_SIZE] for start in range(0, len(images), BATCH_SIZE)]
    pixels = [np.stack([*map(encoder.read, batch)]) for batch in batches]

    def under_load() -> None:
        assert {status for status, _ in server.ask_at_once(4 * bodies)} == {200}

    def one_round() -> list[float]:
        bare = sum(seconds(lambda x: encoder.encode(x)[0].numpy(), batch) for batch in pixels)
        exported = sum(seconds(caption, model, batch) for batch in batches)
        pairs = zip(images[:24], bodies, strict=False)
        alone = [(seconds(caption, model, [image]), seconds(server.ask, body)) for image, body in pairs]
        rates = [len(images) / spent for spent in (bare, exported, seconds(under_load) / 4)]
        return [*rates, *(1000 * statistics.median(times) for times in zip(*alone, strict=True))]

    encoder.encode(pixels[0]), caption(model, batches[0]), server.ask_at_once(bodies)  # Warms up.
    measures = zip(*(one_round() for _ in range(rounds)), strict=True)
    bare, exported, served, direct, through = map(statistics.median, measures)
    print(f"bare encoder: {bare:.1f} photos/s")
    print(f"export: {exported:.1f} photos/s, {exported / bare:.0%} of the bare encoder's")
    print(f"server with {CLIENTS} clients: {served:.1f} photos/s, {served / exported:.0%} of the export's")
    print(
        f"one photo: {direct:.1f} ms directly, {through:.1f} ms served, {through / direct:.2f} times as long"
    )


def spoilt(photo: bytes) -> list[tuple[bytes, int]]:
    """Bad requests, and the status that each deserves."""
    Image.new("1", (9000, 9000)).save(huge := io.BytesIO(), "PNG")
    junk = [request(photo)[:-9], request(photo[: len(photo) // 2]), request(b"text"), b'{"instances": [1]}']
    return [*((body, 400) for body in junk), (request(huge.getvalue()), 413)]


def soak(version: str, server: Served, images: list[bytes], count: int) -> None:
    model, bad = tf.saved_model.load(version), spoilt(images[0])
    good = [(request(image), caption(model, [image])[0]) for image in images]
    cases = [bad[n // 10 % len(bad)] if n % 10 == 9 else good[n % len(good)] for n in range(count)]
    right, memory = [], []
    for start in range(0, count, count // 10):
        bodies, wanted = zip(*cases[start : start + count // 10], strict=True)
        answers = [text if status == 200 else status for status, text in server.ask_at_once(bodies)]
        right += [answer == truth for answer, truth in zip(answers, wanted, strict=True)]
        memory.append(server.gigabytes())
    refused = right[9::10]
    print(
        f"good requests with the export's own caption: {sum(right) - sum(refused)} of {count - len(refused)}"
    )
    print(f"bad requests with the right status: {sum(refused)} of {len(refused)}")
    print("server's memory after each tenth, GB:", *(f"{gigabytes:.2f}" for gigabytes in memory))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["speed", "soak"])
    parser.add_argument("--export_dir", required=True, help="speed also needs the run that it came from")
    parser.add_argument("--images", required=True, help=f"a folder, whose first {PHOTOS} photos are sent")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--requests", type=int, default=5000)
    args = parser.parse_args(argv)

    _, version = max(export_folder.versions(args.export_dir).items())
    images = [
        photos.validate_and_convert(pathlib.Path(path).read_bytes())
        for path in photos.find([args.images])[:PHOTOS]
    ]
    with serve(version) as server:
        if args.study == "speed":
            speed(version, server, images, args.rounds)
        else:
            soak(version, server, images, args.requests)


if __name__ == "__main__":
    main()
