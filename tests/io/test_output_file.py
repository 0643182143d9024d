import os

import pytest

from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.output_file import OutputFile


def output(path, kind="results"):
    return OutputFile(str(path), "--out", kind)


def test_only_an_empty_file_or_an_unchanged_one_of_the_same_kind_is_replaced(tmp_path):
    (path := tmp_path / "out.json").touch()
    output(path).write(b"first")
    output(path).write(b"second")
    with pytest.raises(UserError, match="did not write it"):
        output(path, "reports").check()
    path.write_bytes(b"second, edited")
    for step in output(path).check, lambda: output(path).write(b"third"):
        with pytest.raises(UserError, match="Give --out another name"):
            step()
    assert path.read_bytes() == b"second, edited"


def test_a_link_is_written_through_and_a_pipe_is_refused(tmp_path):
    (link := tmp_path / "link.json").symlink_to(tmp_path / "real.json")
    output(link).write(b"content")
    assert link.is_symlink() and (tmp_path / "real.json").read_bytes() == b"content"
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(UserError, match="a device or a pipe"):
        output(pipe).check()
    assert pipe.is_fifo()
