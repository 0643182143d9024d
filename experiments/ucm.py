"""Compares tokenizers and tuned encoders on UCM-captions: 2,100 aerial pictures, in the standard split.

  python -m experiments.ucm --ucm=DIR --work_dir=DIR [--split=val] [QUESTION ...]

DIR holds metadata.jsonl and images/. Run again, it resumes. docs/fine-tuning.md has the results.
"""

import argparse
import dataclasses
import json
import pathlib
from collections.abc import Callable
from typing import Any

import numpy as np

import vrcda_tf
from experiments.study.trials import Trial

SEEDS = (0, 1, 2)
FEW = 100  # Training pictures, taken at even steps through the classes.

Systems = dict[str, Any]  # What `vrcda_tf.compare` takes.


@dataclasses.dataclass(frozen=True)
class Experiment:
    ucm: pathlib.Path
    work_dir: pathlib.Path

    def encoder(self, few: bool = False) -> Systems:
        """Two more epochs of a model on resnet18, with its last stage frozen or tuned."""
        name = f"resnet18{'-few' * few}"
        common: dict[str, Any] = {"few": few, "encoder": "resnet18", "recipe": "ucm", "scst_epochs": 0}
        first = self._train(name, **common, model="updown", min_epoch_updates=100)
        more = {**common, "init_from": first, "xe_epochs": 2, "min_epoch_updates": 40, "learning_rate": 5e-4}
        return {
            "frozen": self._train(f"{name}-frozen", **more),
            "tuned": self._train(f"{name}-tuned", **more, tune_encoder=2),
        }

    def encoder_few(self) -> Systems:
        return self.encoder(few=True)

    def tokenizer(self) -> Systems:
        """`updown` with the benchmarks' words, which is the best system on validation, and with pieces."""
        settings: dict[str, Any] = {"recipe": "ucm", "model": "updown", "tokenizer": "ptb"}
        words = [self._train(f"updown-ptb-{seed}", **settings, seed=seed) for seed in SEEDS]
        return {"ptb": words, "sentencepiece": self._study("updown")}

    def _study(self, model: str) -> Any:
        return Trial(model, "siglip_base", dataset="ucm").train(self.ucm, self.work_dir)

    def _train(self, name: str, few: bool = False, encoder: str = "siglip_base", **settings: Any) -> Any:
        data = [Trial("", encoder, dataset="ucm").prepare(self.ucm, self.work_dir)]
        settings["copy_names"] = 0  # As in the study.
        if few:  # The whole set is only validated on.
            data, settings = [*data, self._few(data[0])], settings | {"data_weights": [0, 1]}
        return vrcda_tf.train(data, self.work_dir / "runs" / f"ucm-{name}", **settings)

    def _few(self, whole: pathlib.Path) -> Any:
        lines = (self.ucm / "metadata.jsonl").read_text().splitlines()
        training = [line for line in lines if json.loads(line)["split"] == "train"]
        listing = self.work_dir / "ucm-few.jsonl"
        listing.write_text("\n".join(training[n] for n in np.linspace(0, len(training) - 1, FEW, dtype=int)))
        settings: dict[str, Any] = {"like": whole, "store_pixels": True, "val_fraction": 0}
        return vrcda_tf.prepare(listing, f"{whole}-few", images=self.ucm, **settings)


QUESTIONS: dict[str, Callable[[Experiment], Systems]] = {
    name: getattr(Experiment, name) for name in ("encoder", "encoder_few", "tokenizer")
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", nargs="*", metavar="QUESTION", help=f"of {', '.join(QUESTIONS)}")
    parser.add_argument("--ucm", type=pathlib.Path, required=True)
    parser.add_argument("--work_dir", type=pathlib.Path, required=True)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    args = parser.parse_args()
    if unknown := set(args.questions) - QUESTIONS.keys():
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(QUESTIONS)}")

    for question in args.questions or QUESTIONS:
        systems = QUESTIONS[question](Experiment(args.ucm, args.work_dir))
        print(f"\n{question}\n{vrcda_tf.compare(systems, split=args.split, java=False)}", flush=True)


if __name__ == "__main__":
    main()
