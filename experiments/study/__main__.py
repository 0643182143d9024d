"""Trains and measures the runs that have no result file yet. Prints the tables, and draws plots.svg.

  python -m experiments.study models --flickr8k=DIR --work_dir=DIR
  python -m experiments.study tables

Run again, it resumes. Only the result files need go from one machine to the next.
"""

import argparse
import pathlib

from experiments.study import plots, summary, trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=[*trials.STUDIES, "tables"])
    parser.add_argument(
        "--flickr8k", type=pathlib.Path, help="holds Flickr8k.token.txt, its lists and images/"
    )
    parser.add_argument("--work_dir", type=pathlib.Path, help="for the data folders and the runs")
    parser.add_argument("--results", type=pathlib.Path, default=pathlib.Path(__file__).parent / "results")
    parser.add_argument("--only", nargs="+", metavar="RUN", help="such as vrcda-resnet50-0")
    args = parser.parse_args()

    if args.study != "tables" and not (args.flickr8k and args.work_dir):
        parser.error("give --flickr8k and --work_dir")
    planned = {trial.name: trial for trial in trials.STUDIES.get(args.study, [])}
    if strange := set(args.only or []) - planned.keys():
        parser.error(f"{', '.join(strange)}: choose from {', '.join(planned)}")
    for name in args.only or planned:
        if not (path := args.results / f"{name}.json").exists():
            trials.record(planned[name].train(args.flickr8k, args.work_dir), planned[name], path)
    if not (systems := summary.read(args.results)):
        parser.error(f"{args.results} holds no result file")
    print(summary.markdown(systems))
    plots.save(systems, args.results / "plots.svg")


if __name__ == "__main__":
    main()
