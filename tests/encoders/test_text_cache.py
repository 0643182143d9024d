"""The cache of SigLIP's text vectors, with a stand-in for the tower."""

import numpy as np
import pytest

from tfrecords_tools.encoders import siglip_text


@pytest.fixture
def computed(monkeypatch):
    texts = []

    def compute(missing):
        texts.extend(missing)
        return (np.float32([len(text), 0.5]) for text in missing)

    monkeypatch.setattr(siglip_text, "_compute", compute)
    return texts


def test_only_new_and_damaged_texts_are_embedded(computed, cache, capsys):
    assert siglip_text.embed(["a", "bb", "a"]).tolist() == [[1, 0.5], [2, 0.5], [1, 0.5]]
    assert capsys.readouterr().err == "Embedding 2 names with SigLIP. This happens once for each.\n"
    assert siglip_text.embed(["bb", "a"])[:, 0].tolist() == [2, 1] and not capsys.readouterr().err
    assert siglip_text.embed(["a", "ccc", "bb"])[:, 0].tolist() == [1, 3, 2]
    assert computed == ["a", "bb", "ccc"]
    for path, damage in zip(cache.glob("*/*"), [b"", bytes(4), bytes(12)], strict=True):
        path.write_bytes(damage)
    assert siglip_text.embed(["a", "bb", "ccc"])[:, 0].tolist() == [1, 2, 3] and len(computed) == 6


def test_a_cache_that_cannot_be_written_stops_nothing(computed, cache):
    cache.write_text("a file")
    assert siglip_text.embed(["a"]).tolist() == [[1, 0.5]]
