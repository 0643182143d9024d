import errno
import subprocess
import sys

import pytest

from tfrecords_tools.io import files, paths, storage, terminal


@pytest.fixture(params=["local", "remote"])
def folder(request, tmp_path):
    path = str(tmp_path / "exp [v1]") if request.param == "local" else "ram://files"
    yield path
    files.remove(path)


def test_a_file_appears_whole_or_not_at_all(folder):
    storage.write_json(f"{folder}/a/b.json", ["é"])
    with pytest.raises(OSError, match="No space") as error, storage.writing(f"{folder}/a/b.json") as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert error.value.filename == f"{folder}/a/b.json"
    assert files.walk(folder) == ["a/b.json"]
    assert storage.read_json(f"{folder}/a/b.json") == ["é"]


def test_a_missing_file_is_the_same_error_on_any_storage(folder):
    with pytest.raises(FileNotFoundError):
        files.size(f"{folder}/nothing")


def test_a_comma_splits_unless_it_is_in_a_name_that_exists(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (run := tmp_path / "lr=0.1,w=32").mkdir()
    assert paths.split("a,~/lr=0.1,w=32,b,") == ["a", str(run), "b"]
    assert paths.split(tmp_path / "x,y") == [str(tmp_path / "x,y")]
    assert paths.split(["~/x,y", run]) == [str(tmp_path / "x,y"), str(run)]


def test_control_characters_are_spelt_out():
    assert terminal.printable("é狗\x1b[2J\u202e\udcff\n") == r"é狗\x1b[2J\u202e\udcff\n"
    assert terminal.printable("a\r\nb", keep="\n") == "a\\r\nb"


def test_local_files_photos_and_vocabularies_need_no_tensorflow(tmp_path):
    program = """
import sys
from tfrecords_tools.io import photos
from tfrecords_tools.text.vocabulary import Vocabulary
Vocabulary.build([["it", "it", "'s"]]).save(sys.argv[1])
print(Vocabulary.read(sys.argv[1]).text([2, 3, 0]), "tensorflow" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "v.json"]) == b"it's False\n"
