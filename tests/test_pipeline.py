import collections
import dataclasses
import pathlib
import shutil

import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies

from tfrecords_tools.io.errors import UserError
from tfrecords_tools.records import pipeline

# What version 0.1 gave at steps 21 and 22. Its runs resume in this order.
ORDER_IN_0_1 = [23, 47, 46, 22, 54, 51, 0, 29, 49, 24, 48, 5]
FIRST_LENGTHS_IN_0_1 = [4, 3, 2, 3, 2, 2, 2, 2, 2, 2, 2, 3]


def numbered(data):
    """Captions whose words say which image they belong to, and which of its captions they are."""
    images = range(len(data.images("train")))
    return tf.ragged.constant([[[100 + i, *[2 + n] * n, 0] for n in range(1 + i % 3)] for i in images])


def take(data, steps, batch_size=6, seed=0, **more):
    return list(pipeline.TrainingSet([data], numbered(data)).batches(batch_size, seed, **more).take(steps))


def images_of(batches):
    return np.concatenate([batch.captions[:, 0, 0] - 100 for batch in batches]).tolist()


def test_an_epoch_has_each_image_once_with_its_own_regions_and_captions(tiny_data):
    regions = np.concatenate([batch.regions for batch in pipeline.in_order(tiny_data, "train", 7)])
    batches = take(tiny_data, pipeline.TrainingSet([tiny_data], numbered(tiny_data)).steps_per_epoch(6))
    order = images_of(batches)
    assert sorted(order[: len(regions)]) == list(range(len(regions)))
    np.testing.assert_array_equal(np.concatenate([batch.regions for batch in batches]), regions[order])
    lengths = np.concatenate([batch.caption_mask for batch in batches]).sum(-1)
    assert np.sort(lengths).tolist() == [[[0, 0, 2], [0, 2, 3], [2, 3, 4]][i % 3] for i in order]


def test_the_order_is_that_of_version_0_1(tiny_data, monkeypatch):
    monkeypatch.setattr(pipeline, "_SHUFFLE_BYTES", 20 * 2 * 9 * 12)  # Windows of 20 images.
    batches = take(tiny_data, 2, seed=3, first_step=21)
    assert images_of(batches) == ORDER_IN_0_1
    assert np.concatenate([b.caption_mask[:, 0] for b in batches]).sum(-1).tolist() == FIRST_LENGTHS_IN_0_1


def pairs_of(batches):
    """The (image, caption) of each real caption of `numbered`, in order."""
    ids, mask = (np.concatenate([getattr(b, name) for b in batches]) for name in ("captions", "caption_mask"))
    real = mask[..., 0]
    return list(zip((ids[real][:, 0] - 100).tolist(), (mask[real].sum(-1) - 2).tolist(), strict=True))


@hypothesis.settings(max_examples=4)
@hypothesis.given(
    counts=strategies.lists(strategies.integers(1, 9), min_size=3), size=strategies.integers(1, 4)
)
def test_each_epoch_has_every_caption_once(tiny_data, counts, size):
    counts = np.resize(counts, 64).tolist()
    captions = tf.ragged.constant([[[100 + i, *[2] * n, 0] for n in range(c)] for i, c in enumerate(counts)])
    examples = pipeline.TrainingSet([tiny_data], captions, group_size=size, all_captions=True)
    assert examples.size == sum(-(-count // size) for count in counts)
    for batch in examples.batches(examples.size, 0).take(2):
        assert sorted(pairs_of([batch])) == [(i, n) for i, count in enumerate(counts) for n in range(count)]


def test_the_examples_of_an_image_lie_far_apart(tiny_data, monkeypatch):
    monkeypatch.setattr(pipeline, "_SHUFFLE_BYTES", 1)  # Large data is many times the size of the window.
    monkeypatch.setattr(pipeline.shuffling, "_SHARDS_AT_ONCE", 1)
    examples = pipeline.TrainingSet([tiny_data], numbered(tiny_data), group_size=1, all_captions=True)
    [batch] = examples.batches(examples.size, 0).take(1)
    assert batch.captions.shape == (127, 1, 4) and np.all(batch.caption_mask[..., 0])
    order = np.array(images_of([batch]))
    assert np.median(np.concatenate([np.diff(np.flatnonzero(order == i)) for i in range(64)])) > 15


def test_folders_mix_by_their_weights_and_resume_anywhere(tiny_data):
    captions = tf.ragged.constant([[[100 + i, 0]] for i in range(3 * 64)])
    examples = pipeline.TrainingSet([tiny_data] * 3, captions, [2, 0, 0.5])
    whole = list(examples.batches(16, 0).take(20))
    order = images_of(whole)
    assert examples.steps_per_epoch(16) == 10
    assert collections.Counter(order) == dict.fromkeys(range(64), 4) | dict.fromkeys(range(128, 192), 1)
    assert 8 < sum(image >= 128 for image in order[:80]) < 24
    regions = np.concatenate([batch.regions for batch in pipeline.in_order(tiny_data, "train", 64)])
    np.testing.assert_array_equal(np.concatenate([b.regions for b in whole]), regions[np.array(order) % 64])
    assert images_of(list(examples.batches(16, 0, first_step=13).take(7))) == order[13 * 16 :]


def test_images_with_few_captions_are_left_out_and_long_captions_cut(tiny_data):
    examples = pipeline.TrainingSet([tiny_data], numbered(tiny_data), max_length=3, min_captions=3)
    [batch] = examples.batches(examples.size, 0).take(1)
    assert sorted(images_of([batch])) == list(range(2, 64, 3))
    assert np.sort(batch.caption_mask.numpy().sum(-1)).tolist() == [[2, 3, 3]] * 21


def test_an_outage_is_not_called_damage(tiny_data, tmp_path):
    out_of_reach = dataclasses.replace(tiny_data, path=str(tmp_path))
    with pytest.raises(tf.errors.UnavailableError), pipeline.report_corrupt_shards(out_of_reach):
        raise tf.errors.UnavailableError(None, None, "503")


def test_the_order_follows_from_the_seed_and_the_step(tiny_data):
    whole = take(tiny_data, 25)
    tf.nest.map_structure(np.testing.assert_array_equal, take(tiny_data, 10, first_step=15), whole[15:])
    assert images_of(whole[:11]) != images_of(whole[11:22])
    assert images_of(whole[:11]) != images_of(take(tiny_data, 11, seed=1))


def test_workers_share_each_batch(tiny_data):
    shares = [take(tiny_data, 4, parts=2, wanted_parts=[part]) for part in range(2)]
    assert images_of([share for pair in zip(*shares, strict=True) for share in pair]) == images_of(
        take(tiny_data, 4)
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(path.read_bytes()[:500] + b"junk" + path.read_bytes()[504:]),
    ],
)
def test_a_damaged_shard_is_named(tiny_data, tmp_path, damage):
    data = dataclasses.replace(tiny_data, path=str(shutil.copytree(tiny_data.path, tmp_path / "data")))
    damage(pathlib.Path(data.shards("train")[1]))
    with (
        pytest.raises(UserError, match=r"train-00001.* is missing or damaged"),
        pipeline.report_corrupt_shards(data),
    ):
        take(data, 12)
