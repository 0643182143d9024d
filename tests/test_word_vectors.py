import numpy as np
import pytest
import tensorflow as tf

from tests import tiny
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.text import word_vectors
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training
from vrcda_tf.training.initialization import initial_weights

GLOVE = "the 0.5 -1e-1\nat home 9 9\nCafé 1 2\nDog 7 7\ndog 3 4\n2 5 6\n"


@pytest.mark.parametrize(
    "content",
    [GLOVE, f"6 2\n{GLOVE}", "\ufeff" + GLOVE.replace("\n", " \r\n"), GLOVE.replace(" ", "\t") + "\n\n"],
    ids=["glove", "word2vec", "windows", "tabs"],
)
def test_each_way_of_saving_gives_the_same_vectors(tmp_path, content):
    (tmp_path / "v.txt").write_bytes(content.encode())
    found = word_vectors.read(str(tmp_path / "v.txt"), ["dog", "café", "at", "2", "cat"])
    assert {word: x.tolist() for word, x in found.items()} == {"café": [1, 2], "dog": [3, 4], "2": [5, 6]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"the 1 2\ndog 1", "Line 2 of .* is not a word and its numbers"),
        (b"dog 1 nan\n", "Line 1"),
        (b"2 2\ndog \x00\x00\x80?\x00\x00\x00@", "binary format"),
        (b"cat 1 2\n", "no vector for any word"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        word_vectors.read(str(tmp_path / "v.txt"), ["dog"])


@pytest.mark.parametrize("length", [3, 20])
def test_a_new_runs_embeddings_keep_the_vectors_angles(tmp_path, length):
    vocabulary, model = Vocabulary.build([[*"abcde"]]), tiny.make_model("updown")
    vectors = np.random.default_rng(0).normal(size=(3, length))
    lines = (" ".join([word, *map(str, row)]) for word, row in zip("eca", vectors, strict=True))
    (tmp_path / "v.txt").write_text("\n".join(lines))
    run = Run(
        "", model.config, Training(word_vectors=str(tmp_path / "v.txt")), vocabulary, None, 4, 5, "", ""
    )
    embedding = initial_weights(run, model, tf.ragged.constant([[[2, 0]]]))["embedding"]
    rows, others = embedding[vocabulary.encode("eca")], vocabulary.encode("bd")
    scale = np.linalg.norm(rows) / np.linalg.norm(vectors)
    np.testing.assert_allclose(rows @ rows.T, scale**2 * vectors @ vectors.T, atol=1e-3)
    np.testing.assert_array_equal(embedding[others], model.embedding.numpy()[others])


def test_a_no_break_space_is_part_of_a_word(tmp_path):
    (path := tmp_path / "vectors.txt").write_text("chien 1 2\nchien\xa0 3 4\n\xa0 5 6\n", encoding="utf-8")
    assert word_vectors.read(str(path), ["chien"])["chien"].tolist() == [1, 2]
