import dataclasses
import json
import pathlib
from typing import Annotated, Literal

import numpy as np
import pytest

from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.settings import Share, check_types, split_kwargs


@dataclasses.dataclass(frozen=True)
class Example:
    files: Annotated[tuple[str, ...], ""] = ()
    folder: Annotated[str | None, ""] = None
    optimizer: Annotated[Literal["adam", "sgd"], ""] = "adam"
    split: Annotated[Literal["val", "test"] | None, ""] = None
    epochs: Annotated[int, ""] = 3
    rate: Annotated[Share, ""] = 0.1
    xla: Annotated[bool, ""] = True

    def __post_init__(self):
        check_types(self)


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("files", "a,b.csv", ("a,b.csv",)),
        ("files", pathlib.Path("a.csv"), ("a.csv",)),
        ("files", ["a", pathlib.Path("b")], ("a", "b")),
        ("files", None, ()),
        ("folder", pathlib.Path("x/y"), "x/y"),
        ("optimizer", np.str_("sgd"), "sgd"),
        ("epochs", np.int64(4), 4),
        ("epochs", 1e3, 1000),
        ("rate", np.float32(0.5), 0.5),
        ("rate", 1, 1.0),
        ("xla", np.False_, False),
        ("xla", 1, True),
        ("xla", "false", False),
        ("folder", "caf\udce9", "caf\udce9"),
    ],
)
def test_values_become_plain_ones_of_the_annotated_type(name, given, expected):
    settings = Example(**{name: given})
    value = getattr(settings, name)
    assert value == expected and type(value) is type(expected)
    assert Example(**json.loads(json.dumps(dataclasses.asdict(settings)))) == settings


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("optimizer", "adamw", "--optimizer must be 'adam' or 'sgd', not 'adamw'"),
        ("split", "dev", "'val' or 'test'"),
        ("epochs", 2.5, "a valid integer, not 2.5"),
        ("epochs", "three", "a valid integer, not 'three'"),
        ("epochs", None, "a valid integer, not None"),
        ("epochs", float("inf"), "a finite number"),
        ("rate", 1.5, "--rate must be from 0 to 1, not 1.5"),
        ("rate", float("nan"), "from 0 to 1"),
        ("rate", [0.1], "a valid number"),
        ("xla", "perhaps", "a valid boolean"),
        ("folder", 3, "a valid string"),
        ("files", {"train": "a.csv"}, "a valid string"),
        ("files", ["a", None], "a valid string"),
    ],
)
def test_a_wrong_value_is_named(name, given, message):
    with pytest.raises(UserError, match=message):
        Example(**{name: given})


def test_keywords_go_to_their_classes_and_a_mistyped_one_is_corrected():
    other = dataclasses.make_dataclass("Other", ["width"])
    assert split_kwargs({"width": 8, "epochs": 1}, Example, other) == [{"epochs": 1}, {"width": 8}]
    with pytest.raises(UserError, match=r"No setting is named 'epoch'\. Try epochs\."):
        split_kwargs({"epoch": 1}, Example, other)
