import dataclasses
from typing import Annotated

import pytest
from absl import flags as absl_flags

from vrcda_tf import options


@dataclasses.dataclass(frozen=True)
class Example:
    folders: Annotated[tuple[str, ...], "Some folders."] = ()


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", ()),
        ("a,b", ("a", "b")),
        ("a, b", ("a", "b")),
        ("lr=0.1,w=32", ("lr=0.1,w=32",)),
        ("a,lr=0.1,w=32,b", ("a", "lr=0.1,w=32", "b")),
        ('a,"b,c"', ("a", "b,c")),
        ("~/x", ("/home/someone/x",)),
    ],
)
def test_a_list_is_split_at_commas_that_are_in_no_path(typed, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/someone")
    (tmp_path / "lr=0.1,w=32").mkdir()
    flags = absl_flags.FlagValues()
    options.define(flags, Example)
    flags(["command", f"--folders={typed}"])
    assert options.read(flags, Example).folders == expected
