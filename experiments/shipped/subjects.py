"""The shipped model's names: the subjects of its training captions."""

import collections
import functools
from collections.abc import Iterable
from typing import Any

import inflect

from vrcda_tf.naming.lexicon import Name


def names(rows: Iterable[dict[str, Any]]) -> list[Name]:
    """One name for each subject. A plural is left to its singular, unless it is the commoner of the two."""
    pairs = [(subject, row["captions"][0]) for row in rows for subject in row["subjects"]]
    inside = {subject for subject, caption in pairs if not caption.startswith(subject)}
    counts = collections.Counter(s if s in inside else s[0].lower() + s[1:] for s, _ in pairs)
    is_plural = functools.cache(inflect.engine().singular_noun)
    counted = (s for s, caption in pairs if not is_plural(s) or f" a {s} ".lower() in f" {caption} ".lower())
    singulars = {subject.lower().rpartition(" ")[2] for subject in counted if " of " not in subject}
    found = {text: Name.of(text, singulars) for text in sorted(counts, key=str.casefold)}
    covered = {n.plural for text, n in found.items() if n.singular and counts[text] >= counts[n.plural]}
    return [name for text, name in found.items() if name.singular or text not in covered]
