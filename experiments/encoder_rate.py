"""The rate of `prepare` and `caption` with `siglip_base` in float32, against ONNX Runtime's.

  python -m experiments.encoder_rate --images=photos --torch_python=ENV/bin/python

It needs onnxruntime. The other Python, which writes the ONNX model, needs torch, transformers and onnxscript.
ONNX Runtime gets pixels that are already in memory, at the faster of two batch sizes. `prepare` and `caption`
start from JPEG files, and `caption` also runs the shipped decoder. Loading is not timed. All take turns.
"""

import argparse
import functools
import pathlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable

import numpy as np
import onnxruntime

from experiments import prepare_rate
from tfrecords_tools import encoders
from tfrecords_tools.io import photos, process
from vrcda_tf.exporting import quick_start
from vrcda_tf.inference.model import Model

PHOTOS, TURNS = 24, 5
SPEC = encoders.EncoderSpec("siglip_base", grid=7)


def rate(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return PHOTOS / (time.perf_counter() - start)


def measure(images: str, torch_python: str, scratch: pathlib.Path) -> None:
    folder = scratch / "photos"
    prepare_rate.write_photos(photos.find([images])[:PHOTOS], folder, prepare_rate.SMALL)
    encoder, paths = encoders.load(SPEC), sorted(folder.glob("*.jpg"))
    pixels = np.stack([encoder.read(path.read_bytes()) for path in paths])
    np.save(scratch / "pixels.npy", pixels)
    subprocess.run([torch_python, "-m", "experiments.siglip_onnx", scratch], check=True, capture_output=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = process.cores()
    session = onnxruntime.InferenceSession(scratch / "siglip.onnx", options)

    def in_onnx(batch_size: int) -> np.ndarray:
        batches = np.split(pixels, PHOTOS // batch_size)
        return np.concatenate([session.run(None, {"pixels": batch})[0] for batch in batches])

    exact = np.load(scratch / "regions.npy")
    for name, regions in {"ONNX Runtime": in_onnx(8), "vrcda": encoder.encode(pixels)[0]}.items():
        error = np.linalg.norm(np.asarray(regions, np.float16) - exact) / np.linalg.norm(exact)
        print(f"{name}'s features, in float16 as they are stored, are {error:.3e} from PyTorch's.")

    model = Model.of(quick_start.load(precision="float32"), 16)
    model.caption(paths[0])
    turns = [
        (
            max(rate(functools.partial(in_onnx, batch_size)) for batch_size in (1, 8)),
            prepare_rate.prepare_rate(encoder, folder, SPEC.name, SPEC.grid),
            rate(lambda: model.caption(paths)),
        )
        for _ in range(TURNS)
    ]
    baseline, prepare, caption = map(statistics.median, zip(*turns, strict=True))
    print(f"Photos a second: ONNX Runtime {baseline:.2f}")
    for name, own in {"prepare": prepare, "caption": caption}.items():
        print(f"{name} {own:.2f} ({own / baseline:.2f} ×)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", required=True, help=f"a folder of {PHOTOS} photos or more")
    parser.add_argument("--torch_python", required=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(args.images, args.torch_python, pathlib.Path(scratch))


if __name__ == "__main__":
    main()
