"""The runs that each study needs, and the result file of one."""

import dataclasses
import json
import os
import pathlib
import platform
import re

import numpy as np

from experiments.study import measures
from tfrecords_tools.io import storage
from tfrecords_tools.io.process import cores
from tfrecords_tools.records.data_folder import MANIFEST, DataFolder
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.cli import main
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.models.config import MODELS, ModelConfig
from vrcda_tf.runs.run import Run
from vrcda_tf.training import corpus

WIDTH = 256
WIDE = "updown_wide"  # `updown` with as many weights as `SOFTMAX`.
REREAD = "vrcda_reread"  # `vrcda` by the likeliest other reading of its gate and of its loss.
SOFTMAX = "vrcda_softmax"  # `vrcda` with the gate that tends to shut.
# Each data set's caption file, and the precision of SigLIP's features of it.
DATASETS = {
    "flickr8k": ("Flickr8k.token.txt", "float32"),
    "coco44k": ("coco.json", "int8"),
    "ucm": ("metadata.jsonl", "int8"),
}
_GRIDS = {"resnet50": ["--grid=6"], "siglip_base": ["--grid=7"], "detr": []}


@dataclasses.dataclass(frozen=True)
class Trial:
    model: str
    encoder: str = "resnet50"
    seed: int = 0
    dataset: str = "flickr8k"  # The name of its recipe too.

    @property
    def name(self) -> str:
        prefix = "" if self.dataset == "flickr8k" else f"{self.dataset}-"
        return f"{prefix}{self.model}-{self.encoder}-{self.seed}"

    def prepare(self, source: pathlib.Path, work_dir: pathlib.Path) -> pathlib.Path:
        """Makes the data folder of the data set in `source`, unless it is there."""
        data = work_dir / "data" / self.dataset / self.encoder
        captions, precision = DATASETS[self.dataset]
        flags = [
            f"--annotations={source / captions}",
            f"--encoder={self.encoder}",
            *_GRIDS.get(self.encoder, []),
        ]
        flags += ["--store_pixels"] if self.dataset == "ucm" else [f"--images={source / 'images'}"]
        if self.encoder == "siglip_base":
            flags.append(f"--encoder_precision={precision}")
        if not (data / MANIFEST).exists():
            main.run("prepare", [*flags, f"--out_dir={data}"])
        return data

    def train(self, source: pathlib.Path, work_dir: pathlib.Path) -> Run:
        """Prepares the data set in `source`, and trains on it. Both steps resume."""
        data, run = self.prepare(source, work_dir), work_dir / "runs" / self.name
        flags = f"--recipe={self.dataset}", f"--seed={self.seed}", *self._model_flags(data)
        main.run("train", [f"--data_dir={data}", f"--run_dir={run}", "--copy_names=0", *flags])
        return Run.open(run)

    def _model_flags(self, data: pathlib.Path) -> list[str]:
        if self.model == WIDE:
            folder = DataFolder.open(data)
            words = corpus.tokenize(folder.images("train"), Vocabulary())
            vocabulary = Vocabulary.build([caption for image in words for caption in image])
            return ["--model=updown", f"--width={matching_width(len(vocabulary), folder.channels)}"]
        if self.model == REREAD:
            return [
                "--model=vrcda",
                f"--width={WIDTH}",
                "--beta=sigmoid",
                "--draft_loss=0",
                "--draft_dropout=0",
            ]
        if self.model == SOFTMAX:
            return ["--model=vrcda", f"--width={WIDTH}", "--beta=softmax"]
        gate = "shared" if self.model == "vrcda" else "softmax"  # As the result files have it.
        return [f"--model={self.model}", f"--width={WIDTH}", f"--beta={gate}"]


STUDIES = {
    "models": [
        *(Trial(name) for name, entry in MODELS.items() if isinstance(entry, tuple)),
        *(Trial(m, seed=s) for s in (1, 2) for m in ("updown", "vrcda", "onlstm")),
    ],
    "width": [Trial(WIDE)],
    "readings": [Trial(REREAD)],
    "gates": [Trial(model, seed=seed) for seed in range(3) for model in ("vrcda", SOFTMAX)],
    "encoders": [Trial(SOFTMAX, encoder) for encoder in _GRIDS],
    "coco44k": [
        Trial(model, "siglip_base", dataset="coco44k")
        for model in ("updown", "vrcda", "soft_attention", "onlstm", "transformer")
    ],
    "ucm": [
        Trial(model, "siglip_base", dataset="ucm")
        for model in ("updown", "vrcda", "soft_attention", "onlstm")
    ],
}


def matching_width(words: int, channels: int, width: int = WIDTH) -> int:
    """The width at which `updown` has the number of weights of `SOFTMAX`. That number is quadratic in it."""

    def weights(model: str) -> np.poly1d:
        configs = [ModelConfig(model, small, beta="softmax") for small in (1, 2, 3)]
        counts = [Captioner(config, words, channels).count_params() for config in configs]
        return np.poly1d(np.polyfit((1, 2, 3), counts, 2))

    return round(max((weights("updown") - weights("vrcda")(width)).roots))


def record(run: Run, trial: Trial, path: pathlib.Path) -> None:
    """Takes every measure of a finished run, and writes them with its settings."""
    result = {
        **dataclasses.asdict(trial),
        "config": dataclasses.asdict(run.config),
        "training": dataclasses.asdict(run.training),
        "cpu": _cpu(),
        "history": run.history(),
        **measures.of(run),
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in result.items())
    storage.write_bytes(str(path), ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _cpu() -> str:
    """The cores that this process may use, and their kind."""
    info = pathlib.Path("/proc/cpuinfo")
    if info.exists() and (named := re.search(r"model name\s*: (.*)", info.read_text())):
        return f"{cores()} × {named[1]}"
    return f"{os.cpu_count()} × {platform.processor()}"
