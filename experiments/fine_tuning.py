"""What fine-tuning the shipped model gains over training from nothing, on UCM and on a little of Flickr8k.

  python -m experiments.fine_tuning --ucm=DIR --flickr8k=DIR --work_dir=DIR [--split=val]

Either data set may be left out. Run again, it resumes. docs/fine-tuning.md has the results.
"""

import argparse
import json
import pathlib
import random
from typing import Any

import vrcda_tf
from tfrecords_tools import annotations

FLICKR8K_PHOTOS = {"train": 300, "val": 100, "test": 500}

Systems = dict[str, dict[str, Any]]  # The settings of each run.

UCM_SYSTEMS: Systems = {
    "from nothing": {"recipe": "ucm"},
    "fine-tuned": {"recipe": "ucm", "init_from": "shipped"},
}
FLICKR8K_SYSTEMS: Systems = {
    "from nothing": {"recipe": "scratch", "patience": 2},
    "fine-tuned": {"recipe": "finetune", "patience": 2},
}


def prepare_ucm(ucm: pathlib.Path, out_dir: pathlib.Path) -> Any:
    return vrcda_tf.prepare(ucm / "metadata.jsonl", out_dir, encoder_precision="int8")


def prepare_flickr8k(flickr8k: pathlib.Path, out_dir: pathlib.Path) -> Any:
    """A data folder with a random draw from each of the standard splits."""
    source = annotations.Source((str(flickr8k / "Flickr8k.token.txt"),))
    images, lines = annotations.read(source).images, []
    for split, count in FLICKR8K_PHOTOS.items():
        for image in random.Random(0).sample([x for x in images if x.split == split], count):
            lines.append(json.dumps({"file_name": image.name, "split": split, "captions": image.captions}))
    (listing := out_dir.with_suffix(".jsonl")).write_text("\n".join(lines))
    return vrcda_tf.prepare(listing, out_dir, images=flickr8k / "images", encoder_precision="int8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ucm", type=pathlib.Path, help="holds metadata.jsonl and images/")
    parser.add_argument("--flickr8k", type=pathlib.Path, help="holds Flickr8k.token.txt and images/")
    parser.add_argument("--work_dir", type=pathlib.Path, required=True)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    args = parser.parse_args()
    args.work_dir.mkdir(parents=True, exist_ok=True)

    sets = {"ucm": (prepare_ucm, UCM_SYSTEMS), "flickr8k": (prepare_flickr8k, FLICKR8K_SYSTEMS)}
    for name, (prepare, systems) in sets.items():
        if source := getattr(args, name):
            data = prepare(source, args.work_dir / name)
            runs = {
                system: vrcda_tf.train(data, args.work_dir / f"{name} {system}", **settings)
                for system, settings in systems.items()
            }
            print(f"\n{name}\n{vrcda_tf.compare(runs, split=args.split, java=False)}", flush=True)


if __name__ == "__main__":
    main()
