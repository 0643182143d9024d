"""The settings of a report."""

import dataclasses
from typing import Annotated, Literal

from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import between, check_types
from vrcda_tf.runs.settings import Checkpoint, NamesFile


@dataclasses.dataclass(frozen=True)
class Request:
    """What `page.write` takes. Each field is a flag of `vrcda report`."""

    run_dir: Annotated[tuple[str, ...], "A run folder, or two to show side by side."]
    out: Annotated[str, "The HTML file to write."]
    data_dir: Annotated[tuple[str, ...], "A data folder, or one for each run. By default, their own."] = ()
    images: Annotated[str | None, "The folder of photos. By default, where `prepare` found them."] = None
    split: Annotated[
        Literal["train", "val", "test"] | None, "The split to show. By default test, or else val or train."
    ] = None
    photos: Annotated[
        int, between(1, 5000), "The most photos in the gallery. The scores are always of the whole split."
    ] = 200
    checkpoint: Annotated[Checkpoint, "Which weights: the best of all, a phase's best, or the latest."] = (
        "best"
    )
    names: NamesFile = None

    def __post_init__(self) -> None:
        check_types(self)
        require(
            len(self.run_dir) in (1, 2) and all(self.run_dir),
            "Give --run_dir one run folder, or two with a comma between them. `vrcda compare` takes more.",
        )
        require(
            len(self.data_dir) in (0, 1, len(self.run_dir)),
            "Give --data_dir one folder, or one for each run.",
        )
        require(self.out.lower().endswith((".html", ".htm")), "Give --out a file name that ends in .html.")
