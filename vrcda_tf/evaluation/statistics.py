"""What the metrics do not say of a set of captions: how long, how varied, how new, how well they end."""

from collections.abc import Sequence, Set

# Words after which an English caption is cut short, as in "a man with a".
BAD_ENDINGS = frozenset(
    {"a", "an", "the", "his", "their", "its", "and", "or", "while", "that", "is", "are"}
    | {"of", "with", "in", "on", "at", "to", "for", "from", "into", "onto"}
)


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
