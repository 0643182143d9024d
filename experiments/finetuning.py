"""Fine-tuning the shipped model on 100 and on 1,000 pictures of another style, against training from nothing.

  python -m experiments.finetuning --work_dir=DIR [--split=val]

The pictures are the demo's drawn scenes. Run again, it resumes.
"""

import argparse
import pathlib

import vrcda_tf
from vrcda_tf import scenes

PARTS = {"val": range(100), "test": range(100, 300), "first": range(300, 400), "more": range(400, 1300)}
SCRATCH_EPOCHS = {100: 30, 1000: 8}  # Enough updates that `train` does not ask for more.


def prepare(work_dir: pathlib.Path) -> dict[int, list[pathlib.Path]]:
    """The data folders for each number of training pictures. All hold out the same pictures."""
    pictures, first, more = work_dir / "pictures", work_dir / "first", work_dir / "more"
    header, *rows = scenes.draw(pictures, PARTS["more"].stop).read_text().splitlines()
    csv = {part: work_dir / f"{part}.csv" for part in PARTS}
    for part, numbers in PARTS.items():
        own = [row for row in rows if int(row.partition(".")[0]) in numbers]
        csv[part].write_text("\n".join([header, *own]))
    for folder, annotations in (
        (first, [f"train={csv['first']}", f"val={csv['val']}", f"test={csv['test']}"]),
        (more, [f"train={csv['more']}"]),
    ):
        vrcda_tf.prepare(
            annotations, folder, images=pictures, like="shipped", encoder_precision="int8", val_fraction=0
        )
    return {len(PARTS["first"]): [first], len(PARTS["first"]) + len(PARTS["more"]): [first, more]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work_dir", type=pathlib.Path, required=True)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    args = parser.parse_args()

    for size, data in prepare(args.work_dir).items():
        scratch, tuned = (args.work_dir / f"{name}-{size}" for name in ("scratch", "finetuned"))
        vrcda_tf.train(data, scratch, recipe="flickr8k", xe_epochs=SCRATCH_EPOCHS[size], scst_epochs=0)
        vrcda_tf.train(data, tuned, recipe="finetune")
        print(f"\n{size:,} training pictures")
        print(vrcda_tf.compare({"scratch": scratch, "finetuned": tuned}, split=args.split, java=False))


if __name__ == "__main__":
    main()
