"""Lays out `everyday` from clones of the repositories in SOURCES.md, as a folder that --annotations takes.

  python -m experiments.everyday OUT_DIR CLONE...

It writes images/, metadata.jsonl, unseen.jsonl, unseen-names.txt, and coco.jsonl, whose photos are COCO's.
"""

import argparse
import collections
import json
import pathlib
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from experiments.everyday import read_list


def blobs(clone: pathlib.Path, hashes: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """The content of each of these git blobs that a clone has."""
    command = ["git", "-C", str(clone), "cat-file", "--batch"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as git:
        assert git.stdin and git.stdout
        for wanted in hashes:
            git.stdin.write(f"{wanted}\n".encode())
            git.stdin.flush()
            if (header := git.stdout.readline().split())[1] == b"blob":
                yield wanted, git.stdout.read(int(header[2]) + 1)[:-1]


def lay_out(
    out: pathlib.Path, clones: Sequence[pathlib.Path], pictures: Sequence[dict[str, Any]]
) -> dict[str, int]:
    """Returns how many pictures of each repository were not found. They are left out of the lists."""
    (out / "images").mkdir(parents=True, exist_ok=True)
    missing = {row["blob"]: row for row in pictures}
    for clone in clones:
        for blob, content in blobs(clone, [*missing]):
            (out / "images" / missing.pop(blob)["name"]).write_bytes(content)
    lists = collections.defaultdict(list)
    for row in (row for row in pictures if row["blob"] not in missing):
        own = {key: value for key, value in row.items() if key not in ("name", "blob", "repository")}
        own = {"file_name": f"images/{row['name']}", **own}
        if row["split"] == "unseen":
            lists["unseen"].append(own | {"split": "test"})
        else:
            lists["metadata"].append(own)
    lists["coco"] = [
        {"file_name": f"{r['cocoid']:012}.jpg", "split": "train", **r} for r in read_list("coco")
    ]
    (out / "unseen-names.txt").write_text("".join(sorted({f"{row['label']}\n" for row in lists["unseen"]})))
    for name, rows in lists.items():
        (out / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return collections.Counter(row["repository"] for row in missing.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out_dir", type=pathlib.Path)
    parser.add_argument("clones", type=pathlib.Path, nargs="+")
    args = parser.parse_args()
    if missing := lay_out(args.out_dir, args.clones, read_list("pictures")):
        sys.exit(f"None of these clones has some pictures. Clone these too: {', '.join(missing)}.")


if __name__ == "__main__":
    main()
