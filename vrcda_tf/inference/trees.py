"""The binary trees that ON-LSTM's syntactic distances induce (Shen et al., ICLR 2019)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

Tree = int | tuple["Tree", "Tree"]  # A word's position, or two subtrees.
Span = tuple[int, int]  # The first position, and the one after the last.


def induce(distances: ArrayLike) -> Tree:
    """Splits each span at its largest distance, the first on a tie: (left words, (that word, right words)).

    `distances` has one number a word, without padding, and at least one.
    """
    values = np.asarray(distances)

    def split(start: int, end: int) -> Tree:
        top = start + int(values[start:end].argmax())
        right = (top, split(top + 1, end)) if top + 1 < end else top
        return (split(start, top), right) if start < top else right

    return split(0, len(values))


def spans(tree: Tree) -> list[Span]:
    """The span of each node that has two words or more, the whole caption first."""
    if isinstance(tree, int):
        return []
    return [(_edge(tree, 0), _edge(tree, 1) + 1), *spans(tree[0]), *spans(tree[1])]


def departure(tree: Tree) -> float:
    """How far a tree is from right-branching: 0 if it is that tree, and 1 if they share no bracket.

    It is 1 − the unlabelled bracket F1 of the two. The whole caption's bracket is not counted, so one or two
    words always give 0. A right-branching tree's brackets are those that end with the caption.
    """
    inner, end = spans(tree)[1:], _edge(tree, 1) + 1
    return sum(span[1] != end for span in inner) / len(inner) if inner else 0.0


def bracketed(tree: Tree, words: Sequence[str]) -> str:
    """The tree as text, such as `((a dog) runs)`."""
    if isinstance(tree, int):
        return words[tree]
    return f"({bracketed(tree[0], words)} {bracketed(tree[1], words)})"


def _edge(tree: Tree, side: int) -> int:
    """The first (0) or last (1) position."""
    while not isinstance(tree, int):
        tree = tree[side]
    return tree
