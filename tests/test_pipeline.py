import dataclasses
import pathlib
import shutil

import numpy as np
import pytest
import tensorflow as tf

from tfrecords_tools.io.errors import UserError
from tfrecords_tools.records import pipeline


def numbered(data):
    """Captions whose words say which image they belong to, and which of its captions they are."""
    images = range(len(data.images("train")))
    return tf.ragged.constant([[[100 + i, *[2 + n] * n, 0] for n in range(1 + i % 3)] for i in images])


def take(data, steps, batch_size=6, seed=0, **more):
    return list(pipeline.shuffled(data, numbered(data), batch_size, seed, **more).take(steps))


def images_of(batches):
    return np.concatenate([batch.captions[:, 0, 0] - 100 for batch in batches]).tolist()


def test_an_epoch_has_each_image_once_with_its_own_regions_and_captions(tiny_data):
    regions = np.concatenate([batch.regions for batch in pipeline.in_order(tiny_data, "train", 7)])
    batches = take(tiny_data, pipeline.steps_per_epoch(tiny_data, 6))
    order = images_of(batches)
    assert sorted(order[: len(regions)]) == list(range(len(regions)))
    np.testing.assert_array_equal(np.concatenate([batch.regions for batch in batches]), regions[order])
    lengths = np.concatenate([batch.caption_mask for batch in batches]).sum(-1)
    assert np.sort(lengths).tolist() == [[[0, 0, 2], [0, 2, 3], [2, 3, 4]][i % 3] for i in order]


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
    with pytest.raises(UserError, match=r"train-00001.* is missing or damaged"), pipeline.naming_damage(data):
        take(data, 12)
