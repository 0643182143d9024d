"""Several data folders in one run, and uneven numbers of captions."""

import dataclasses
import shutil

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies

import vrcda_tf
from tests.training.runs import assert_same, recaptioned
from tfrecords_tools.io.errors import UserError
from vrcda_tf.evaluation.run_on_data import RunOnData
from vrcda_tf.runs.photo_keys import trained_on
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import defaults
from vrcda_tf.training.data import TrainingData
from vrcda_tf.training.reward import Reward

SMALL = {"model": "updown", "width": 8, "max_words": 10, "xla": False}


@pytest.fixture(scope="module")
def uneven(tiny_data, tmp_path_factory):
    """Four in five training photos have one caption. `tiny_data`'s validation photos are among them."""

    def change(image):
        few = image.split == "train" and int(image.name[:4]) % 5
        return image.captions[: 1 if few else 3], "test" if image.split == "test" else "train"

    return recaptioned(tiny_data, tmp_path_factory.mktemp("uneven"), change)


@pytest.fixture(scope="module")
def held_out(tiny_data, tmp_path_factory):
    """It validates on `tiny_data`'s test photos, and has one training photo."""
    splits = {tiny_data.images("train")[0].name: "train"} | {i.name: "val" for i in tiny_data.images("test")}
    folder = tmp_path_factory.mktemp("held_out")
    return recaptioned(
        tiny_data, folder, lambda i: (i.captions, splits[i.name]) if i.name in splits else None
    )


def test_several_folders_are_validated_apart_and_resume_exactly(
    tiny_data, uneven, held_out, tmp_path, capsys
):
    folders = [uneven, tiny_data, held_out]
    settings = SMALL | {"xe_epochs": 2, "scst_epochs": 0, "captions_per_image": 1, "all_captions": True}
    settings |= {
        "width": 24,
        "batch_size": 4,
        "learning_rate": 0.02,
        "checkpoint_steps": 20,
        "data_weights": [1, 0.3, 0],
    }
    run = vrcda_tf.train(folders, tmp_path / "whole", **settings)
    said = capsys.readouterr().err
    assert f"{uneven.path} trains on 8 photos of the val split of {tiny_data.path}" in said
    assert "test split" not in said
    assert (run.data_dir, run.fingerprint) == (tiny_data.path, tiny_data.fingerprint)
    assert [source.weight for source in Run.open(run).sources] == [1, 0.3, 0]
    row = run.history()[-1]
    chosen, other = row["folders"].values()
    assert chosen["CIDEr"] == row["CIDEr"] != other["CIDEr"]
    assert chosen["validation_loss"] == row["validation_loss"] != other["validation_loss"]
    assert len(trained_on(run, tiny_data, "val")) == 8 and trained_on(run, tiny_data, "test") == []

    learnt = [caption for data in (uneven, tiny_data) for i in data.images("train") for caption in i.captions]
    on_data = RunOnData.of(run, tiny_data, "test", allow_overlap=False)
    assert on_data.training_captions() == learnt  # A folder of weight 0 is not read.

    broken = shutil.copytree(run, tmp_path / "broken")
    max(broken.glob("checkpoints/*.npz")).unlink()
    vrcda_tf.train(",".join(data.path for data in folders), broken, xla=False)
    assert "Resuming" in capsys.readouterr().err
    assert_same(broken, run)
    with pytest.raises(UserError, match="trained on other data"):
        vrcda_tf.train(folders[:2], broken)


def test_folders_must_share_an_encoder_and_differ(tiny_data, uneven, tmp_path):
    other = shutil.copytree(uneven.path, tmp_path / "other")
    dataclasses.replace(tiny_data.encoder, grid=2).save(str(other))
    with pytest.raises(UserError, match=r"at --grid=2\. The data folders of a run must share an encoder"):
        TrainingData.open([tiny_data.path, other])
    with pytest.raises(UserError, match="hold the same data"):
        TrainingData.open([tiny_data.path, tiny_data.path])


def test_a_new_run_on_uneven_captions_chooses_its_sizes(uneven, tmp_path, capsys, monkeypatch, no_steps):
    seen, of = [], Reward.of
    monkeypatch.setattr(Reward, "of", lambda references: seen.append(references) or of(references))
    settings = SMALL | {"recipe": "flickr8k", "xe_epochs": 1, "scst_epochs": 1, "scst_min_captions": 3}
    run = vrcda_tf.train(uneven, tmp_path, **settings)
    assert "--all_captions --captions_per_image=1 --batch_size=32" in capsys.readouterr().err
    assert (run.training.samples, run.training.scst_batch_size) == (5, 16)
    counts = [len(image.captions) for image in uneven.images("train")]
    xe_steps, scst_steps = -(-sum(counts) // 32), -(-counts.count(3) // 16)
    assert [b.captions.shape[:2] for b in no_steps.calls] == [(32, 1)] * xe_steps + [(16, 3)] * scst_steps
    assert all(np.all(batch.caption_mask[..., 0]) for batch in no_steps.calls)
    assert seen[0].row_lengths().numpy().tolist() == counts  # Document frequencies are those of all images.
    assert vrcda_tf.train(uneven, tmp_path, **settings).training == run.training


@pytest.mark.parametrize("flag", ["batch_size", "captions_per_image"])
def test_sizes_that_are_given_are_kept(uneven, tmp_path, no_steps, flag):
    settings = {"xe_epochs": 1, "scst_epochs": 0, flag: 4}
    assert vrcda_tf.train(uneven, tmp_path, **SMALL, **settings).training == Training(**settings)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([1] * 37_457 + [5] * 5_046, (1, 80)),
        ([1] * 40_000, (1, 80)),
        ([2] * 9_000 + [6], (2, 32)),
        ([1] * 1_800 + [5] * 200, (1, 32)),
        ([4] * 5_500 + [5] * 4_500, None),
        ([1] * 100, None),
        ([3] * 960, None),
        ([5] * 6_000 + [4, 7], None),
    ],
)
def test_the_chosen_sizes(counts, expected):
    chosen = defaults.without_padding(counts, Training())
    assert ((chosen["captions_per_image"], chosen["batch_size"]) if chosen else None) == expected


@hypothesis.given(strategies.lists(strategies.integers(0, 12), min_size=1), strategies.integers(1, 64))
def test_chosen_sizes_are_valid_and_still_split_among_devices(counts, size):
    settings = Training(batch_size=size)
    chosen = dataclasses.replace(settings, **defaults.without_padding(counts * 300, settings))
    assert chosen.batch_size % size == 0
    assert chosen.batch_size * chosen.captions_per_image <= 1.2 * 5 * size
    assert (chosen.samples, chosen.images_per_update("scst")) == (5, size)
