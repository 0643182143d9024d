"""Measures time and peak memory at COCO's size, on generated files that are deleted afterwards.

  python -m experiments.scale [--images=123287] [--rows=20000] [--scratch=FOLDER]

The annotations are a Karpathy JSON file with five captions an image. The features are a sharded bottom-up TSV
of 36 × 2048 regions, with one cut row and a later good copy of it. 20,000 rows need 11 GB of disk.
Each image's captions and features carry one mark, which shows that they are joined rightly.
"""

import argparse
import base64
import json
import multiprocessing
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np

REGIONS, CHANNELS, WORDS, SHARDS, BATCH = 36, 2048, 25_000, 4, 20
MARKS = 1000  # Float16 holds each of them exactly.


def cocoid(index: int) -> int:
    """Unlike the index, which is the `imgid`, but often equal to another image's."""
    return 4 * index + 9


def write_annotations(path: pathlib.Path, count: int) -> None:
    random = np.random.default_rng(0)
    splits = random.choice(["train", "restval", "val", "test"], count, p=[0.67, 0.25, 0.04, 0.04])
    with open(path, "w") as file:
        for index, split in enumerate(splits):
            words = (random.zipf(1.3, (5, 16)) % WORDS).tolist()
            sentences = []
            for number, length in enumerate(random.integers(6, 14, 5)):
                tokens = [f"mark{cocoid(index) % MARKS}", *(f"w{word}" for word in words[number][:length])]
                ids = {"imgid": index, "sentid": 5 * index + number}
                sentences.append({"tokens": tokens, "raw": " ".join(tokens).capitalize() + ".", **ids})
            names = {"filepath": "val2014", "filename": f"COCO_val2014_{cocoid(index):012}.jpg"}
            image = {**names, "imgid": index, "cocoid": cocoid(index), "split": split, "sentences": sentences}
            file.write((", " if index else '{"dataset": "coco", "images": [') + json.dumps(image))
        file.write("]}")


def write_features(path: pathlib.Path, images: int, rows: int) -> None:
    random = np.random.default_rng(1)
    boxes = base64.b64encode(np.tile(np.array([0, 0, 320, 240], np.float32), REGIONS).tobytes())
    rest = base64.b64encode(random.random(REGIONS * CHANNELS - 3, np.float32).tobytes())

    def row(index: int) -> bytes:
        marked = base64.b64encode(np.full(3, cocoid(index) % MARKS, np.float32).tobytes())  # No padding.
        return b"%d\t640\t480\t%d\t%b\t%b%b\r\n" % (cocoid(index), REGIONS, boxes, marked, rest)

    chosen = random.permutation(images)[:rows]
    for shard, indices in enumerate(np.array_split(chosen, SHARDS)):
        with open(f"{path}.{shard}", "wb") as file:
            file.writelines(map(row, indices))
            if shard == 0:
                file.write(row(chosen[-1])[:100_000])


def vrcda(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "vrcda_tf", *arguments], stdout=subprocess.DEVNULL, check=True)


def read_back(folder: str, rows: int) -> None:
    """One epoch of the training pipeline."""
    from tfrecords_tools.records import pipeline
    from tfrecords_tools.records.data_folder import DataFolder
    from tfrecords_tools.text.vocabulary import Vocabulary
    from vrcda_tf.training import corpus

    data = DataFolder.open(folder)
    assert sum(map(sum, data.shard_lengths.values())) == rows, "rows were lost"
    words = corpus.tokenize(data.images("train"), Vocabulary())
    vocabulary = Vocabulary.build([caption for image in words for caption in image], min_count=1)
    examples = pipeline.TrainingSet([data], corpus.encode(words, vocabulary))
    for batch in examples.batches(BATCH, seed=0).take(examples.steps_per_epoch(BATCH)).as_numpy_iterator():
        marks = [f"mark{int(mark)}" for mark in batch.regions[:, 0, 0]]
        assert marks == [vocabulary.words[word] for word in batch.captions[:, 0, 0]], "wrongly joined"


def measure(label: str, step: Callable[..., None], *arguments: object) -> None:
    """Runs a step in a process of its own, and prints a row of the table."""
    start = time.perf_counter()
    process = multiprocessing.get_context("fork").Process(target=step, args=arguments)
    process.start()
    _, status, usage = os.wait4(process.pid or 0, 0)
    if status:
        sys.exit(f"{label} failed.")
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"| {label} | {seconds:.0f} | {cpu:.0f} | {usage.ru_maxrss * 1024 / 1e9:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=123_287)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--scratch", help="where the generated files lie while it runs")
    settings = parser.parse_args()
    rows = min(settings.rows, settings.images)
    with tempfile.TemporaryDirectory(dir=settings.scratch) as scratch:
        captions, tsv, data = (pathlib.Path(scratch, name) for name in ("coco.json", "features.tsv", "data"))
        write_annotations(captions, settings.images)
        write_features(tsv, settings.images, rows)
        source = f"--annotations={captions}"
        print("| Step | Seconds | CPU seconds | Peak GB |\n|---|--:|--:|--:|", flush=True)
        measure("`inspect --dump`", vrcda, "inspect", source, "--dump")
        measure("`inspect`", vrcda, "inspect", source)
        measure("`prepare --features`", vrcda, "prepare", source, f"--features={tsv}", f"--out_dir={data}")
        measure("one epoch of the training pipeline", read_back, str(data), rows)
        groups = {"annotations": [captions], "TSV": tsv.parent.glob("*.tsv.*"), "data": data.rglob("*")}
        sizes = (
            f"{name} {sum(p.stat().st_size for p in paths) / 1e9:.2f} GB" for name, paths in groups.items()
        )
        print(f"\n{', '.join(sizes)}")


if __name__ == "__main__":
    main()
