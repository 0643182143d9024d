"""SentencePiece against the benchmarks' tokenizer on Flickr8k, after cross-entropy and after SCST.

  python -m experiments.tokenizers --flickr8k=DIR --work_dir=DIR [--split=val]

The model is small and the runs are short. Run again, it resumes.
"""

import argparse
import pathlib
from typing import Any

import numpy as np

import vrcda_tf
from vrcda_tf.evaluation import results

SHORT: dict[str, Any] = {
    "model": "updown",
    "width": 128,
    "captions_per_image": 2,
    "xe_epochs": 4,
    "scst_epochs": 1,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--flickr8k", type=pathlib.Path, required=True)
    parser.add_argument("--work_dir", type=pathlib.Path, required=True)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    args = parser.parse_args()

    source, folder = args.flickr8k / "Flickr8k.token.txt", args.work_dir / "data/flickr8k/resnet18"
    data = vrcda_tf.prepare(source, folder, images=args.flickr8k / "images", encoder="resnet18", grid=4)
    assert data is not None
    runs = {
        name: vrcda_tf.train(
            data,
            args.work_dir / f"runs/flickr8k-{name}",
            recipe="flickr8k",
            tokenizer=name,
            scst_samples=5,
            **SHORT,
        )
        for name in ("ptb", "sentencepiece")
    }
    _print_form(
        "The references", [caption for image in data.images(args.split) for caption in image.captions]
    )
    for phase in ("xe", "scst"):
        files = {name: args.work_dir / f"flickr8k-{name}-{phase}.json" for name in runs}
        for name, run in runs.items():
            vrcda_tf.evaluate(run, split=args.split, checkpoint=phase, java=False, results=files[name])
        print(f"\nAfter {phase}\n{vrcda_tf.compare(files, references=data, java=False)}")
        _print_form("SentencePiece", [*results.read(str(files["sentencepiece"])).values()])


def _print_form(label: str, captions: list[str]) -> None:
    capitals, stops = np.mean([(caption[:1].isupper(), caption.endswith(".")) for caption in captions], 0)
    print(f"{label}: {capitals:.1%} begin with a capital, and {stops:.1%} end with a full stop.")


if __name__ == "__main__":
    main()
