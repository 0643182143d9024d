"""Trees induced from syntactic distances."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from vrcda_tf.inference import trees

some_distances = hypothesis.given(st.lists(st.integers(0, 5), min_size=1, max_size=12))


def brackets_by_definition(distances):
    """Without recursion: a word rules the stretch over which it is the first largest distance."""
    found = set()
    for word, distance in enumerate(distances):
        start = max((i + 1 for i in range(word) if distances[i] >= distance), default=0)
        later = range(word + 1, len(distances))
        end = min((i for i in later if distances[i] > distance), default=len(distances))
        found |= {(start, end), (word, end)}
    return {(start, end) for start, end in found if end - start > 1}


@pytest.mark.parametrize(
    ("distances", "expected"),
    [
        ([0.3], "a"),
        ([0.1, 0.9], "(a dog)"),
        ([0.2, 0.1, 0.9, 0.5, 0.3], "((a dog) (runs (on grass)))"),
        ([0.5, 0.5, 0.5, 0.5], "(a (dog (runs on)))"),
        ([0.1, 0.2, 0.3, 0.4], "(((a dog) runs) on)"),
        ([0.1, 0.9, 0.1, 0.9, 0.1], "(a (dog (runs (on grass))))"),
    ],
)
def test_trees_worked_by_hand(distances, expected):
    assert trees.bracketed(trees.induce(distances), ["a", "dog", "runs", "on", "grass"]) == expected


@some_distances
def test_brackets_follow_the_definition(distances):
    spans = trees.spans(trees.induce(np.array(distances, np.float32)))
    assert sorted(spans) == sorted(brackets_by_definition(distances))
    assert len(spans) == len(distances) - 1


@some_distances
def test_departure_is_one_less_the_f1_against_right_branching(distances):
    count = len(distances)
    ours = brackets_by_definition(distances) - {(0, count)}
    baseline = {(start, count) for start in range(1, count - 1)}
    f1 = 2 * len(ours & baseline) / (len(ours) + len(baseline)) if baseline else 1
    assert trees.departure(trees.induce(distances)) == pytest.approx(1 - f1)


def test_the_longest_caption_may_branch_either_way():
    assert trees.departure(trees.induce(np.zeros(256))) == 0
    assert trees.departure(trees.induce(np.arange(256))) == 1
