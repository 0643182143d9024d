"""Folders that each released version really wrote open whole, and its unfinished run resumes."""

import json
import pathlib
import shutil

import numpy as np
import pytest
import tensorflow as tf

import vrcda_tf
from tests import tiny
from tfrecords_tools.records import schema
from vrcda_tf.runs.run import Run


@pytest.fixture(params=["0.1", "0.2", "0.3"])
def released(request, tmp_path, monkeypatch):
    """Unpacks what `write_folders.py` made into the current folder, and gives the expected captions."""
    shutil.unpack_archive(pathlib.Path(__file__).with_name(f"{request.param}.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


@pytest.mark.parametrize(
    ("folder", "name", "options"),
    [("finished", "beam_3", {}), ("export", "beam_3", {}), ("export", "greedy", {"beam_size": 1})],
)
def test_a_run_and_an_export_give_the_same_captions(released, folder, name, options):
    captions = vrcda_tf.load(folder, **options).describe(list(released[name]))
    for caption, (text, log_prob, beta) in zip(captions, released[name].values(), strict=True):
        assert caption.text == text
        np.testing.assert_allclose([caption.log_prob, *caption.beta], [log_prob, *beta], atol=2e-3)


@pytest.mark.parametrize("released", ["0.2", "0.3"], indirect=True)
def test_a_litert_export_gives_the_same_captions(released):
    expected = released["beam_3"]
    assert vrcda_tf.load("litert").caption([*expected]) == [text for text, *_ in expected.values()]


@pytest.mark.parametrize("released", ["0.3"], indirect=True)
@pytest.mark.parametrize("folder", ["named-export", "named-litert"])
def test_an_export_with_a_lexicon_writes_the_same_names(released, folder):
    expected = released["named"]
    captions = vrcda_tf.load(folder).describe([*expected])
    assert "armadillo" in captions[0].words and "can opener" in captions[1].words
    for caption, (text, *numbers) in zip(captions, expected.values(), strict=True):
        assert caption.text == text
        np.testing.assert_allclose([caption.log_prob, caption.confidence], numbers, atol=2e-3)


@pytest.mark.parametrize("released", ["0.3"], indirect=True)
def test_a_run_with_a_lexicon_writes_its_decoders_own_captions(released):
    assert vrcda_tf.load("named").caption([*released["named"]]) == released["without_names"]


def records_in(shard):
    return [schema.parse(record) for record in tf.data.TFRecordDataset(shard)]


@pytest.mark.parametrize("released", ["0.2", "0.3"], indirect=True)
def test_a_folder_of_mirrored_views_resumes_to_the_same_records(released, vrcda):
    shard = pathlib.Path("mirrored/train-00000.tfrecord")
    before = records_in(shard)
    shard.unlink()
    vrcda("prepare", "--annotations=kept.csv", "--images=.", "--views=3", "--out_dir=mirrored")
    assert len(before) == 6
    for found, expected in zip(records_in(shard), before, strict=True):
        assert found["name"] == expected["name"]
        np.testing.assert_allclose(found["regions"], expected["regions"], atol=1e-2)
        np.testing.assert_allclose(found["boxes"], expected["boxes"], atol=1e-6)


def test_a_data_folder_gives_the_same_scores(released, vrcda):
    before = json.loads(pathlib.Path("finished/results/test-scores.json").read_text())["scores"]
    now = json.loads(vrcda("evaluate", "--run_dir=finished", "--data_dir=data", "--nojava", "--json").out)
    assert now["CIDEr"] == pytest.approx(before["CIDEr"])


def change(before, after):
    return np.concatenate([(after[key] - before[key]).ravel() for key in sorted(before)])


def test_a_run_stopped_in_mid_epoch_ends_where_its_version_took_it(released, vrcda, request):
    said = vrcda("train", "--data_dir=data", "--run_dir=unfinished", *tiny.FLAGS, "--width=16").err
    assert "at xe step 10" in said
    ours, theirs = Run.open("unfinished"), Run.open("resumed")
    assert ours.config.beta == theirs.config.beta
    found, expected = ({phase: run.read_weights(phase) for phase in ("xe", "scst")} for run in (ours, theirs))
    assert found["xe"].keys() == expected["xe"].keys()
    assert np.abs(change(found["xe"], expected["xe"])).mean() < 1e-5
    update, expected_update = (change(weights["xe"], weights["scst"]) for weights in (found, expected))
    assert np.linalg.norm(update) == pytest.approx(np.linalg.norm(expected_update), rel=0.25)
    if request.node.callspec.params["released"] == "0.3":  # Earlier versions drew other samples.
        assert np.corrcoef(update, expected_update)[0, 1] > 0.8  # Rounding may change one of the samples.
    losses = ([row["loss"] for row in run.history()[:2]] for run in (ours, theirs))
    np.testing.assert_allclose(*losses, rtol=1e-4)
