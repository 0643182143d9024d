"""Where the training curves' points and ticks lie."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from vrcda_tf.report import curves

HISTORY = [
    {"phase": "xe", "epoch": 1, "loss": 3.5, "CIDEr": 0.31},
    {"phase": "xe", "epoch": 2, "loss": float("nan"), "CIDEr": 0.44},
    {"phase": "xe", "epoch": 3, "loss": 2.25, "CIDEr": 0.42},
    {"phase": "scst", "epoch": 1, "reward": 0.5, "CIDEr": 0.58},
]


def read_off(chart, run=0):
    """Each point's epoch and value, as a reader finds them from the axes."""

    def scale(ticks, places):
        return np.polyval(np.polyfit([*ticks.values()], [*map(float, ticks)], 1), places)

    line = chart.lines[run]
    return np.array([scale(chart.across, [p.x for p in line]), scale(chart.down, [p.y for p in line])]).T


def test_points_can_be_read_off_the_axes():
    cider, loss = curves.charts([HISTORY])["xe"]
    np.testing.assert_allclose(read_off(cider), [[1, 31], [2, 44], [3, 42]], atol=0.01)
    np.testing.assert_allclose(read_off(loss), [[1, 3.5], [3, 2.25]], atol=0.01)


def test_the_phases_share_an_axis_and_a_run_may_lack_one():
    charts = curves.charts([HISTORY[:3], HISTORY])
    assert charts["xe"][0].down == charts["scst"][0].down
    assert [[point.label for point in line] for line in charts["scst"][1].lines] == [[], ["epoch 1: 0.500"]]


def test_what_was_never_measured_has_no_chart():
    charts = curves.charts([[HISTORY[0] | {"CIDEr": None}]])
    assert [chart.title for drawn in charts.values() for chart in drawn] == ["Loss per word"]
    assert curves.charts([[]]) == {}


@hypothesis.given(st.floats(0, 1000), st.floats(0, 1000))
def test_a_few_even_ticks_span_any_values(one, other):
    low, high = sorted([one, other])
    ticks = curves.ticks(low, high)
    assert 2 <= len(ticks) <= 6
    assert ticks[0] - 1e-9 <= low <= high <= ticks[-1] + 1e-9
    assert np.diff(ticks) == pytest.approx(ticks[1] - ticks[0])
