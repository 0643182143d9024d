import json

import pytest

from tests.notes import logged
from tfrecords_tools import annotations
from tfrecords_tools.io import files


@pytest.fixture
def save(tmp_path):
    """Writes text, bytes or JSON under the test's folder, and returns the path."""

    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def opened(monkeypatch):
    """The path of each file that is opened for reading."""
    paths, open_bytes = [], files.open_bytes
    monkeypatch.setattr(files, "open_bytes", lambda path: paths.append(path) or open_bytes(path))
    return paths


def read(*paths, **settings):
    """The annotations, with what was logged in reading them as `notes`."""
    with logged() as notes:
        found = annotations.read(annotations.Source(tuple(map(str, paths)), **settings))
    found.notes = notes
    return found


def captions(*paths, **settings):
    return {image.name: list(image.captions) for image in read(*paths, **settings).images}


def splits(*paths, **settings):
    return {image.name: image.split for image in read(*paths, **settings).images}
