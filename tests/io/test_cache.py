"""The cache of converted models."""

import pathlib
import resource
import shutil
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from tfrecords_tools.io import cache

CONTENT = bytes(range(256)) * 10_000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VRCDA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_made(entry, seconds=0.0):
    """Reads an entry, checks its content, and tells whether it had to be made."""
    made = threading.Event()

    def write(folder):
        made.set()
        time.sleep(seconds)
        pathlib.Path(folder, "1").mkdir()
        pathlib.Path(folder, "1/model").write_bytes(CONTENT)

    with entry.open(write) as folder:
        assert pathlib.Path(folder, "1/model").read_bytes() == CONTENT
    return made.is_set()


@pytest.mark.parametrize("name", ["1/model", "checksums.json"])
@pytest.mark.parametrize("damage", ["zeros", "cut", "gone"])
def test_a_damaged_entry_is_made_again(name, damage):
    entry = cache.Entry("hf://a/model", 1)
    assert is_made(entry) and not is_made(entry)
    path = pathlib.Path(entry.path, name)
    content = path.read_bytes()
    path.unlink()
    if damage != "gone":
        path.write_bytes(content[:-9] + (bytes(4) + content[-5:] if damage == "zeros" else b""))
    assert is_made(entry) and not is_made(entry)


def test_other_code_has_its_own_entry_and_leaves_the_first_alone(tmp_path):
    def entry(source):
        (tmp_path / "package/inner").mkdir(parents=True, exist_ok=True)
        (tmp_path / "package/inner/layer.py").write_text(source)
        return cache.Entry("model", cache.source_digest(tmp_path / "package"))

    assert [is_made(entry(source)) for source in ("a", "b", "a", "b")] == [True, True, False, False]


def test_of_several_first_uses_one_makes_it(capsys):
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: is_made(cache.Entry("model"), 0.3), range(4))) == 1
    assert "Waiting for another process" in capsys.readouterr().err


def test_a_failure_keeps_nothing_and_frees_the_lock():
    entry = cache.Entry("model")
    with pytest.raises(ZeroDivisionError), entry.open(lambda folder: 1 / 0):
        pass
    assert is_made(entry)


def test_a_cache_that_cannot_be_written_still_gives_the_files(folder, capsys):
    folder.write_text("a file")
    assert not cache.Entry("model").can_be_kept(1)
    assert is_made(cache.Entry("model")) and "Set VRCDA_CACHE" in capsys.readouterr().err


def test_a_full_disk_is_known_beforehand_and_what_is_kept_needs_no_room(monkeypatch):
    assert is_made(cache.Entry("kept"))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=3 * 2**20))
    assert cache.Entry("kept").can_be_kept(4) and cache.Entry("new").can_be_kept(2)
    assert not cache.Entry("new").can_be_kept(4)


def test_a_limit_that_the_free_space_does_not_show_is_known_too(folder):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8 * 2**20, before[1]))
    try:
        answers = [cache.Entry("new").can_be_kept(megabytes) for megabytes in (7, 9)]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert answers == [True, False] and not [*folder.iterdir()]
