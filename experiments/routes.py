"""Whether every route gives a photo the same caption.

  python -m experiments.routes --run_dir=RUN --export_dir=DIR

Captions a split from its records, from its photos with the run folder, and from its photos with the export's
newest version in a fresh process. All three decode with the export's options and its checkpoint.
"""

import argparse
import dataclasses
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Sequence

import vrcda_tf
from vrcda_tf.evaluation.evaluate import caption_split
from vrcda_tf.inference import export_folder
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.runs.run import Run


def in_a_fresh_process(version: str, paths: Sequence[str]) -> list[str]:
    command = [sys.executable, "-m", "vrcda_tf", "caption", f"--model_dir={version}", "--json", "--", *paths]
    return [json.loads(line)["caption"] for line in subprocess.check_output(command).splitlines()]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--run_dir", required=True)
    parser.add_argument("--export_dir", required=True)
    parser.add_argument("--data_dir", help="by default, the run's own")
    parser.add_argument("--images", help="by default, the folder that the data was prepared from")
    parser.add_argument("--split", default="test")
    args = parser.parse_args(argv)

    run, versions = Run.open(args.run_dir), export_folder.versions(args.export_dir)
    data = run.open_data(args.data_dir)
    if not versions or not (folder := args.images or data.images_dir):
        parser.error("give --images" if versions else f"{args.export_dir} holds no export")
    export = export_folder.Export.open(versions[max(versions)])
    options, checkpoint = export.decoding, export.record["checkpoint"]
    paths = [os.path.join(folder, image.name) for image in data.images(args.split)]
    stored = caption_split(Predictor.optimized([run], options, checkpoint), data, args.split)
    routes = {
        "records": [best for best, *_ in stored],
        "run": vrcda_tf.load(run.path, checkpoint=checkpoint, **dataclasses.asdict(options)).caption(paths),
        "export": in_a_fresh_process(export.path, paths),
    }
    for names in [*itertools.combinations(routes, 2), tuple(routes)]:
        same = sum(
            len(set(captions)) == 1 for captions in zip(*(routes[name] for name in names), strict=True)
        )
        print(f"{' = '.join(names)}: {same:,} of {len(paths):,} ({same / len(paths):.1%})")


if __name__ == "__main__":
    main()
