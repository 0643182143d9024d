"""Encodes photos and trains a run through JAX, from the folder that `export` wrote. It needs no TensorFlow.

  python -m experiments.stablehlo.train --programs=programs --images=photos --out_dir=run

It writes the best weights of each phase in float16, the history and the vocabulary.
"""

import argparse
import collections
import concurrent.futures
import dataclasses
import functools
import json
import pathlib
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from PIL import Image
from pycocoevalcap.cider.cider import Cider

from experiments.stablehlo.runtime import Program, State
from tfrecords_tools.text.vocabulary import END, Vocabulary
from tfrecords_tools.text.word_lists import FUNCTION_WORDS
from vrcda_tf.runs.settings import PHASES, Training

Arrays = dict[str, np.ndarray]
_take = jax.jit(lambda regions, rows: regions[rows])


@dataclasses.dataclass(frozen=True)
class Features:
    rows: dict[str, int]  # By the photo's name.
    regions: Any  # float16 [photos, R, C], on the device.

    @classmethod
    def encode(cls, encoder: Program, photos: Sequence[pathlib.Path], batch_size: int = 128) -> "Features":
        def read(path: pathlib.Path) -> np.ndarray:
            with Image.open(path) as image:
                return np.asarray(image.convert("RGB").resize((224, 224), Image.Resampling.BICUBIC))

        parts = []
        with concurrent.futures.ThreadPoolExecutor() as pool:
            for start in range(0, len(photos), batch_size):
                pixels = np.stack([*pool.map(read, photos[start : start + batch_size])])
                parts.append(encoder({}, pixels[np.arange(batch_size) % len(pixels)])[0]["regions"])
        return cls({path.name: row for row, path in enumerate(photos)}, encoder.put(np.concatenate(parts)))

    def batch(self, names: Sequence[str]) -> tuple[Any, np.ndarray]:
        regions = _take(self.regions, np.array([self.rows[name] for name in names], np.int32))
        return regions, np.ones(regions.shape[:2], bool)


class Trainer:
    """`data_weights` are the passes over each source an epoch. The first source chooses the best weights."""

    def __init__(self, folder: pathlib.Path, features: Features, device: Any = None) -> None:
        self.folder, self.features = folder, features
        self.plan = json.loads((folder / "plan.json").read_text())
        self.settings = Training(**self.plan["training"])
        self.vocabulary = Vocabulary.read(str(folder / "vocabulary.json"))
        self.program = functools.cache(lambda name: Program(folder / name, device))

    def initial_weights(self, seed: int) -> Arrays:
        """Drawn as the layers draw them: Glorot-uniform kernels, and normal embeddings."""
        random, arrays = np.random.default_rng(seed), dict(np.load(self.folder / "vectors.npz"))
        for name, shape in self.plan["weights"].items():
            if name == "embedding":
                arrays[name] = random.normal(0, self.plan["embedding_deviation"], shape)
            elif len(shape) == 2:
                arrays[name] = random.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape))
        return arrays

    def train(
        self, phase: str, start: Arrays, settings: Training, data_weights: Mapping[str, float]
    ) -> tuple[Arrays, list[dict[str, Any]]]:
        """Runs one phase. Returns its best weights and its history."""
        step, random = self.program(phase), np.random.default_rng([settings.seed, PHASES.index(phase)])
        state = {name: step.put(x.astype(np.float32)) for name, x in start.items()}
        for name in step.captured:
            moment, _, weight = name.partition("/")
            if moment in ("mean", "square", "updates"):
                state[name] = step.put(np.zeros(self.plan["weights"].get(weight, ()), np.float32))
        history: list[dict[str, Any]] = []
        best, number = start, 0
        for epoch in range(1, settings.epochs(phase) + 1):
            began, outputs = time.monotonic(), []
            batches = list(self._batches(phase, settings, data_weights, random))
            for names, ids in batches:
                counter = np.int32(settings.seed * 10**6 + number)
                rate = np.float32(settings.rate(phase, number, len(batches)))
                batch = *self.features.batch(names), np.maximum(ids, END), ids >= 0
                totals, state = step(state, *batch, counter, rate)
                outputs.append(totals)
                number += 1
            sums = {key: float(sum(np.asarray(row[key]) for row in outputs)) for key in outputs[0]}
            name, count = ("loss", "words") if phase == "xe" else ("reward", "captions")
            scores = {source: self.validate(state, source) for source in self.plan["val"]}
            row = {
                "phase": phase,
                "epoch": epoch,
                name: sums[name] / sums[count],
                "skipped": int(sums["skipped"]),
            }
            row |= {"CIDEr": next(iter(scores.values()))["CIDEr"], "validation": scores}
            if all(row["CIDEr"] > earlier["CIDEr"] for earlier in history):
                best = {name: np.array(state[name]) for name in start}
            history.append(row | {"seconds": round(time.monotonic() - began, 1)})
            print(self.folder.name, json.dumps(history[-1]), flush=True)
        return best, history

    def validate(self, state: State, source: str) -> dict[str, float]:
        """Greedy captions' CIDEr, length, share with a repeated content word, and mean β by kind of word."""
        references, [size] = self.plan["val"][source], self.plan["shapes"]["greedy"]
        names, captions, betas = list(references), [], collections.defaultdict(list)
        for first in range(0, len(names), size):
            some = names[first : first + size]
            outputs, _ = self.program("greedy")(state, *self.features.batch((some * size)[:size]))
            outputs = {key: np.asarray(value) for key, value in outputs.items()}
            for row, ids in enumerate(outputs["ids"][: len(some)]):
                captions.append([self.vocabulary.words[i] for i in ids if i != END])
                for word, beta in zip(
                    captions[-1], outputs["beta"][row] if "beta" in outputs else (), strict=False
                ):
                    betas["beta_function" if word in FUNCTION_WORDS else "beta_content"].append(beta)
        found = {name: [" ".join(words)] for name, words in zip(names, captions, strict=True)}
        content = [[word for word in words if word not in FUNCTION_WORDS] for words in captions]
        measures = {
            "CIDEr": Cider().compute_score(references, found)[1],
            "length": [len(words) for words in captions],
            "repeats": [len(set(words)) < len(words) for words in content],
            **betas,
        }
        return {name: round(float(np.mean(values)), 5) for name, values in measures.items()}

    def _batches(
        self, phase: str, settings: Training, data_weights: Mapping[str, float], random: np.random.Generator
    ) -> Iterator[tuple[list[str], np.ndarray]]:
        """One epoch's photo names and ids, padded with -1."""
        size, per_image, length = self.plan["shapes"][phase]
        by_source: dict[str, list[Any]] = collections.defaultdict(list)
        for source, name, captions in self.plan["train"]:
            if phase == "xe" or len(captions) >= settings.scst_min_captions:
                if len(captions) > per_image:
                    captions = [captions[i] for i in random.permutation(len(captions))]
                ends = len(captions) if phase == "xe" and settings.all_captions else 1
                by_source[source] += [(name, captions[i : i + per_image]) for i in range(0, ends, per_image)]
        examples = []
        for source, own in by_source.items():
            order = np.resize(random.permutation(len(own)), round(len(own) * data_weights.get(source, 1)))
            examples += [own[i] for i in order]
        batches = np.resize(random.permutation(len(examples)), (-(-len(examples) // size), size))
        for chosen in batches.tolist():
            ids = np.full((size, per_image, length), -1, np.int32)
            for row, index in enumerate(chosen):
                for column, caption in enumerate(examples[index][1]):
                    ids[row, column, : len(caption)] = caption[:length]
            yield [examples[index][0] for index in chosen], ids


def save(
    folder: pathlib.Path, trainer: Trainer, settings: Training, best: Mapping[str, Arrays], history: Any
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for phase, arrays in best.items():
        halves: Any = {name: x.astype(np.float16) for name, x in arrays.items()}
        np.savez(folder / f"{phase}.npz", **halves)
    trainer.vocabulary.save(str(folder / "vocabulary.json"))
    record = {"model": trainer.plan["model"], "training": dataclasses.asdict(settings), "history": history}
    (folder / "trained.json").write_text(json.dumps(record | {"device": jax.devices()[0].device_kind}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("--programs", "--images", "--out_dir"):
        parser.add_argument(name, type=pathlib.Path, required=True)
    parser.add_argument("--data_weights", type=float, nargs="+", default=[])
    args = parser.parse_args()
    photos = sorted(path for path in args.images.rglob("*") if path.suffix in (".jpg", ".png"))
    trainer = Trainer(args.programs, Features.encode(Program(args.programs / "encoder"), photos))
    settings, sources = trainer.settings, dict.fromkeys(source for source, *_ in trainer.plan["train"])
    data_weights = dict(zip(sources, args.data_weights, strict=False))
    arrays, best = trainer.initial_weights(settings.seed), {}
    history: list[dict[str, Any]] = []
    for phase in PHASES:
        arrays, rows = trainer.train(phase, arrays, settings, data_weights)
        best[phase], history = arrays, history + rows
    save(args.out_dir, trainer, settings, best, history)


if __name__ == "__main__":
    main()
