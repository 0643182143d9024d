"""The settings that say where captions are and how to read them."""

import dataclasses
from typing import Annotated, ClassVar

from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.settings import check_types

DEFAULT_VAL_FRACTION = 0.1


@dataclasses.dataclass(frozen=True)
class Source:
    """Where captions are, and how to read and split them. Each field is also a flag."""

    annotations: Annotated[
        tuple[str, ...],
        "Caption files or folders, separated by commas, or tfds:NAME. SPLIT=FILE fixes a file's split.",
    ]
    image_column: Annotated[
        str | None, "The column that names the images: a name, a number or a JMESPath expression."
    ] = None
    caption_columns: Annotated[
        tuple[str, ...], "The columns of captions: names, numbers or JMESPath expressions."
    ] = ()
    encoding: Annotated[
        str | None, "The caption files' text encoding: a Python codec, such as gbk or cp1250."
    ] = None
    whole_files: Annotated[
        bool | None, "Whether a photo's text file is one caption. By default each line is one."
    ] = None
    restval: Annotated[bool, "Train on Karpathy's restval images too."] = True
    val_fraction: Annotated[
        float | None,
        "Share of the images held out for validation, if the data has none. By default 0.1, or up to 0.2 if "
        "that gives 50 images.",
    ] = None
    test_fraction: Annotated[
        float, "Share of the images held out for testing, if the data has no splits."
    ] = 0.1
    split_seed: Annotated[int, "Seed that picks the held-out images."] = 0

    # A subclass may give patterns for the names of caption columns, which win over the usual ones.
    caption_patterns: ClassVar[tuple[str, ...]] = ()
    needs_captions: ClassVar[bool] = True
    has_splits: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_types(self)
        require(self.annotations and all(self.annotations), "Give --annotations a caption file or folder.")
        val_fraction = DEFAULT_VAL_FRACTION if self.val_fraction is None else self.val_fraction
        require(
            min(val_fraction, self.test_fraction) >= 0 and val_fraction + self.test_fraction <= 1,
            "--val_fraction and --test_fraction must be 0 or more, and add up to 1 at most.",
        )
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise UserError(
                f"--encoding={self.encoding} is an unknown text encoding. Try utf-8, gbk or cp1252."
            ) from None
