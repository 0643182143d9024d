import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfrecords_tools.encoders import detr


def test_the_surest_distinct_boxes_come_first_and_the_whole_photo_fills_the_rest():
    centres_and_sizes = np.tile(np.float32([0.3, 0.3, 0.2, 0.4]), (1, 100, 1))
    centres_and_sizes[0, 1:3] = [[0.9, 0.5, 0.4, 0.2], [0.31, 0.3, 0.2, 0.4]]
    probabilities = np.full((1, 100, 2), 0.01, np.float32)
    probabilities[0, :3] = [[0.5, 0], [0, 0.9], [0.6, 0]]
    (boxes,) = detr.best_boxes(tf.constant(centres_and_sizes), tf.constant(probabilities))
    expected = [[0.7, 0.4, 1.0, 0.6], [0.21, 0.1, 0.41, 0.5], *[[0, 0, 1, 1]] * 34]
    np.testing.assert_allclose(boxes, expected, atol=1e-6)


spans = st.lists(st.integers(0, 12), min_size=2, max_size=2, unique=True).map(sorted)


@given(spans, spans)
def test_a_region_is_the_mean_over_its_box(across, down):
    grid = np.random.default_rng(0).random((3, 3, 5), np.float32)
    fine = grid.repeat(4, axis=0).repeat(4, axis=1)
    box = np.float32([across[0], down[0], across[1], down[1]]) / 12
    pooled = detr.pool(tf.constant(grid[None]), tf.constant(box[None, None]))
    np.testing.assert_allclose(pooled[0, 0], fine[slice(*down), slice(*across)].mean((0, 1)), atol=1e-5)
