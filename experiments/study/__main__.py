"""Trains and measures the runs that have no result file yet. Prints and writes the tables.

  python -m experiments.study models --flickr8k=DIR --work_dir=DIR
  python -m experiments.study coco44k --coco44k=DIR --work_dir=DIR
  python -m experiments.study ucm --ucm=DIR --work_dir=DIR
  python -m experiments.study tables

Run again, it resumes. Only the result files need go from one machine to the next.
"""

import argparse
import pathlib

from experiments.study import plots, summary, trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=[*trials.STUDIES, "tables"])
    for dataset, (captions, _) in trials.DATASETS.items():
        parser.add_argument(f"--{dataset}", type=pathlib.Path, help=f"holds {captions} and images/")
    parser.add_argument("--work_dir", type=pathlib.Path, help="for the data folders and the runs")
    parser.add_argument("--results", type=pathlib.Path, default=pathlib.Path(__file__).parent / "results")
    parser.add_argument("--only", nargs="+", metavar="RUN", help="such as vrcda-resnet50-0")
    args = parser.parse_args()

    planned = {trial.name: trial for trial in trials.STUDIES.get(args.study, [])}
    if strange := set(args.only or []) - planned.keys():
        parser.error(f"{', '.join(strange)}: choose from {', '.join(planned)}")
    for name in args.only or planned:
        trial, path = planned[name], args.results / f"{name}.json"
        source = getattr(args, trial.dataset)
        if not (source and args.work_dir):
            parser.error(f"give --{trial.dataset} and --work_dir")
        if not path.exists():
            trials.record(trial.train(source, args.work_dir), trial, path)

    coco44k, ucm, flickr8k = (summary.read(args.results, name) for name in ("coco44k", "ucm", "flickr8k"))
    if not (coco44k or ucm or flickr8k):
        parser.error(f"{args.results} holds no result file")
    for systems in filter(None, (coco44k, ucm)):
        print(summary.headline(systems), end="\n\n")
    if flickr8k:
        (args.results / "README.md").write_text(summary.page(flickr8k), encoding="utf-8")
        plots.save(flickr8k, args.results / "plots.svg")


if __name__ == "__main__":
    main()
