"""A run whose files are lost or swapped never quietly gives other captions."""

import json
import pathlib
import shutil

import numpy as np
import pytest

import vrcda_tf
from tests.training.runs import recaptioned
from tfrecords_tools.io.errors import UserError
from vrcda_tf.models import plugins
from vrcda_tf.runs.photo_keys import trained_on
from vrcda_tf.runs.run import Run


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def swap_two_words(stored):
    *rest, one, other = stored["words"]
    return stored | {"words": [*rest, other, one]}


@pytest.fixture
def released(tmp_path):
    """The folder of a run that version 0.1 wrote, beside its data."""
    shutil.unpack_archive(pathlib.Path(__file__).parents[1] / "released" / "0.1.zip", tmp_path)
    moved = {"data_dir": str(tmp_path / "data")}
    edit(tmp_path / "finished/run.json", lambda stored: stored | {"data": stored["data"] | moved})
    return tmp_path / "finished"


@pytest.mark.parametrize("kind", ["finished", "released"])
def test_another_vocabulary_of_the_same_size_is_refused(request, kind):
    folder = request.getfixturevalue(kind)
    Run.open(folder).read_weights()
    edit(folder / "vocabulary.json", swap_two_words)
    with pytest.raises(UserError, match=r"vocabulary\.json is not the one that this run was trained with"):
        Run.open(folder).read_weights()


def test_a_vocabulary_of_another_size_is_refused_without_the_data(released):
    shutil.rmtree(released.parent / "data")
    edit(released / "vocabulary.json", lambda stored: stored | {"words": stored["words"][:-1]})
    with pytest.raises(UserError, match=r"do not fit its run\.json and vocabulary\.json"):
        Run.open(released).load_model()


def test_the_best_weights_are_found_without_the_history(tiny_data, tmp_path, no_steps):
    def worsen(_):
        no_steps.cider -= 0.1

    run = vrcda_tf.train(
        tiny_data, tmp_path, model="updown", width=8, xe_epochs=2, scst_epochs=1, on_epoch=worsen
    )
    history, best = run.history(), run.read_weights("xe")
    (tmp_path / "history.json").unlink()
    (tmp_path / "best-scst.npz").rename(tmp_path / "aside")  # So reading the wrong phase would fail.
    assert Run.open(tmp_path).history() == history
    np.testing.assert_equal(Run.open(tmp_path).read_weights(), best)
    (tmp_path / "aside").rename(tmp_path / "best-scst.npz")
    shutil.rmtree(tmp_path / "checkpoints")
    assert Run.open(tmp_path).history() == [history[0], history[2]]


def test_a_run_knows_its_training_photos_in_a_folder_with_other_splits(tiny_data, finished, tmp_path):
    moved = [image.name for image in tiny_data.images("train")[:5]]
    again = recaptioned(tiny_data, tmp_path, lambda i: (["new text"], "test" if i.name in moved else i.split))
    assert sorted(trained_on(Run.open(finished), again, "test")) == sorted(moved)
    assert trained_on(Run.open(finished), again, "val") == []


def test_a_version_0_1_run_knows_them_while_its_data_is_there(released):
    run = Run.open(released)
    data = run.open_data(shutil.copytree(run.data_dir, released.parent / "copy"))
    assert (len(trained_on(run, data, "train")), trained_on(run, data, "test")) == (64, [])
    shutil.rmtree(run.data_dir)
    assert trained_on(run, data, "test") is None


def test_a_run_names_its_plugin_and_does_not_import_it(tiny_data, tmp_path, monkeypatch, no_steps):
    (tmp_path / "my_parts.py").write_text(
        "from vrcda_tf import layers\n"
        "from vrcda_tf.models import plugins\n"
        "@plugins.register('language_cell', 'mine')\n"
        "class Mine(layers.LSTMCell): pass\n"
    )
    monkeypatch.setitem(plugins._registered, "language_cell", {})
    monkeypatch.syspath_prepend(tmp_path)
    plugins.load(["my_parts"])
    run = vrcda_tf.train(
        tiny_data, tmp_path / "run", language_cell="mine", width=8, xe_epochs=1, scst_epochs=0
    )
    plugins._registered["language_cell"].clear()
    for use in (
        Run.open(run).load_model,
        lambda: vrcda_tf.train(tiny_data, run),
        lambda: vrcda_tf.train(tiny_data, tmp_path / "next", init_from=run),
    ):
        with pytest.raises(UserError, match="Give --plugin=my_parts"):
            use()
