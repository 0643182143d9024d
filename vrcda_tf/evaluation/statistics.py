"""What the metrics do not say of a set of captions: how long, how varied, how new, how well they end."""

from collections.abc import Mapping, Sequence, Set

from tfrecords_tools.text.word_lists import BAD_ENDINGS

_SHOWN = {
    "images": ("Images", ","),
    "length": ("Words per caption", ".1f"),
    "distinct_words": ("Distinct words", ","),
    "copied": ("Copied from training", ".1%"),
    "bad_endings": ("Bad endings", ".1%"),
}


def describe(captions: Sequence[Sequence[str]], training: Set[tuple[str, ...]] | None) -> dict[str, float]:
    """Statistics of tokenized captions. `copied` is given only if the training captions are."""
    count = len(captions)
    statistics = {
        "length": sum(map(len, captions)) / count,
        "distinct_words": len({word for words in captions for word in words}),
        "bad_endings": sum(words[-1] in BAD_ENDINGS for words in captions if words) / count,
    }
    if training is not None:
        statistics["copied"] = sum(tuple(words) in training for words in captions) / count
    return statistics


def labelled(statistics: Mapping[str, float]) -> dict[str, str]:
    """The statistics as a table shows them."""
    return {
        label: format(statistics[key], form) for key, (label, form) in _SHOWN.items() if key in statistics
    }
