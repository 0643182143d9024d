"""Made-up captions to score, and stand-ins for Java."""

import os
import random
import shutil

import pytest

from tfrecords_tools.io import paths, storage
from tfrecords_tools.records import data_folder
from vrcda_tf.evaluation import results

JAVA = shutil.which("java")
needs_java = pytest.mark.skipif(not JAVA, reason="needs Java")

_SLOTS = [
    ["A", "The", "One"],
    ["small", "little", "black-and-white", "big", "man's"],
    ["dog", "dogs", "cat", "horse", "child", "kid"],
    ["runs", "is running", "sits", "isn't sitting"],
    ["on", "near", "next to"],
    ["the grass.", "a (wet) beach!", 'a "sofa".', "the couch, asleep."],
]


def references(images):
    """Three captions for each image, whose id is its number."""
    return {i: [captions(images, 0.3, seed)[i] for seed in (-1, -2, -3)] for i in range(images)}


def captions(images, noise, seed=0):
    """A caption for each image. `noise` is the chance that a part is redrawn or dropped."""
    found = {}
    for image in range(images):
        scene, slip = random.Random(image), random.Random(f"{seed} {image}")
        true = [scene.choice(slot) for slot in _SLOTS]
        said = (
            slip.choice([*s, ""]) if slip.random() < noise else t for s, t in zip(_SLOTS, true, strict=True)
        )
        found[image] = " ".join(" ".join(said).split())
    return found


def write_results(path, captions):
    storage.write_bytes(paths.expand(path), results.encode(captions))


def write_data_folder(path, references, split_of, first_id=0):
    """A data folder's indexes, which are all that scoring reads. Image i is named `pi.jpg`."""
    splits = {}
    for i, texts in references.items():
        splits.setdefault(split_of(i), []).append(
            {"name": f"p{i}.jpg", "id": first_id + i, "captions": texts}
        )
    for split, rows in splits.items():
        storage.write_json(f"{path}/{data_folder.index_name(split)}", rows)
    manifest = {"format_version": 1, "regions": 1, "channels": 1, "views": 1, "images_dir": None}
    manifest["shard_lengths"] = {split: [len(rows)] for split, rows in splits.items()}
    manifest["fingerprint"] = str(hash(repr(splits)))
    for name in (data_folder.PLAN, data_folder.MANIFEST):
        storage.write_json(f"{path}/{name}", manifest)
    return data_folder.DataFolder.open(path)


def install_java(folder, monkeypatch, script):
    """Puts a shell script first on the PATH as `java`."""
    (folder / "java").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "java").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
