"""A lexicon laid out for one vocabulary, as the arrays that `Namer` looks things up in.

N counts the names, and K those that the vocabulary can spell. An axis of 2 is singular and plural.
"""

import dataclasses
import typing

import numpy as np

from tfrecords_tools.io.errors import require
from tfrecords_tools.text.pieces import SPACE
from tfrecords_tools.text.vocabulary import END, Vocabulary
from tfrecords_tools.text.word_lists import FUNCTION_WORDS
from vrcda_tf.naming.lexicon import Kind, Lexicon

KINDS: tuple[Kind, ...] = typing.get_args(Kind)
_MOST_WORDS = 3  # In a name that a caption may spell word by word.
_ABSENT = -1
_DETERMINERS = ("a", "an", "the", "his", "her", "its", "their", "another")
_NUMBERS = ("two", "three", "four", "five", "several", "many")
_VERBS = ("sits", "stands", "lays", "lies", "swims", "flies", "rests")
_NOT_AFTER = ("of", *_DETERMINERS)


@dataclasses.dataclass(frozen=True)
class Tables:
    vocabulary: Vocabulary  # The model's, and after it a token for each form of each name.
    forms: np.ndarray  # [N, 2]: those tokens.
    articles: list[list[int]]  # "a" and "an", in lower case and with a capital.
    takes_an: np.ndarray  # [N]
    kinds: np.ndarray  # [N]: an index into KINDS.
    priors: np.ndarray  # [N]
    is_own: np.ndarray  # [N]
    word_of: np.ndarray  # [V]: the first of the tokens that differ from each in case alone.
    words: np.ndarray  # [N, 3]: each name's words. The last is repeated to fill the row.
    known: np.ndarray  # [K]: the names that the vocabulary can spell.
    known_plurals: np.ndarray  # [K]
    is_noun: np.ndarray  # [kinds, 2, V]: the tokens whose place a name may take.
    may_follow: np.ndarray  # [V]: the tokens that may come directly after a name.
    may_precede: np.ndarray  # [2, V]: and those that may come directly before it.
    adds_a_thing: np.ndarray  # [V]: the tokens that would bring in another thing after a name.
    may_end: np.ndarray  # [V]: the tokens that a caption may end with.
    name_of: np.ndarray  # [V]: the name that each token is, or N.
    stand_ins: np.ndarray  # [N, 2]: the noun of the vocabulary that is most like each name.

    @classmethod
    def of(cls, lexicon: Lexicon, vocabulary: Vocabulary) -> "Tables":
        names, starts = lexicon.names, np.array(vocabulary.starts_word)
        folded = np.where(starts, vocabulary.folded, "").tolist()
        id_of = {word: number for number, word in reversed([*enumerate(folded)]) if word}
        word_of = np.array([id_of.get(word, END) for word in folded], np.int32)
        words = np.array([_word_ids(name.noun, id_of) for name in names], np.int32)
        plurals = np.array([id_of.get(name.plural.lower(), _ABSENT) for name in names], np.int32)
        kinds = np.array([KINDS.index(name.kind) for name in names], np.int32)
        priors = np.array([name.prior for name in names], np.float32)
        is_known, is_one_word = (words != _ABSENT).all(1), words[:, 0] == words[:, -1]

        # A common phrase, such as "fire hydrant", gives way at its first word.
        is_noun = np.zeros((len(KINDS), 2, len(vocabulary)), bool)
        for n in np.flatnonzero(is_known & (is_one_word | [name.is_common for name in names])):
            is_noun[kinds[n]] |= word_of == np.array([[words[n, 0]], [plurals[n]]])
        is_noun[:, 1] &= ~is_noun[:, 0]  # Such as "sheep".
        name_of = np.full(len(vocabulary), len(names), np.int32)
        for n in np.flatnonzero(is_known & is_one_word):
            name_of[(word_of == words[n, 0]) | (word_of == plurals[n])] = n
        is_function_word = np.isin(folded, [*FUNCTION_WORDS])
        is_verb = np.char.endswith(folded, "ing") | np.char.endswith(folded, "ed") | np.isin(folded, _VERBS)
        ends_a_word = np.array(vocabulary.folded) == ""  # The end, or punctuation.
        is_plural_sign = np.isin(folded, _NUMBERS) | is_function_word & ~np.isin(folded, _DETERMINERS)
        is_singular_sign = np.isin(folded, ["a", "an"])

        countable = np.flatnonzero(
            (kinds != KINDS.index("person"))
            & is_known
            & is_one_word
            & (plurals != _ABSENT)
            & (plurals != words[:, 0])
        )
        require(
            len(countable), "This model knows no English noun, so it cannot write names. Leave out --names."
        )
        likeness = lexicon.vectors @ lexicon.vectors[countable].T - (kinds[:, None] != kinds[countable])
        nearest = countable[likeness.argmax(1)]

        forms = [[_token(text, vocabulary) for text in (name.singular, name.plural)] for name in names]
        articles = [[_token(text, vocabulary) for text in pair] for pair in (("a", "an"), ("A", "An"))]
        extended = vocabulary.extended(token for pair in [*articles, *forms] for token in pair)
        return cls(
            vocabulary=extended,
            forms=np.array([*map(extended.encode, forms)], np.int32),
            articles=[*map(extended.encode, articles)],
            takes_an=np.array([name.article == "an" for name in names], np.int32),
            kinds=kinds,
            priors=priors,
            is_own=np.array([name.is_own for name in names], np.int32),
            word_of=word_of,
            words=words,
            known=np.flatnonzero(is_known).astype(np.int32),
            known_plurals=plurals[is_known],
            is_noun=is_noun,
            may_follow=(is_function_word | is_verb | ends_a_word)
            & ~is_noun.any((0, 1))
            & ~np.isin(folded, _NOT_AFTER),
            may_precede=~(np.stack([is_plural_sign | is_verb, is_singular_sign]) | is_noun.any((0, 1))),
            adds_a_thing=np.isin(folded, ["with", "and"]),
            may_end=~is_function_word | np.isin(folded, ["it", "them", "other"]),
            name_of=name_of,
            stand_ins=np.stack([words[nearest, 0], plurals[nearest]], 1),
        )


def _word_ids(noun: str, id_of: dict[str, int]) -> list[int]:
    ids = [id_of.get(word, _ABSENT) for word in noun.lower().split()]
    return ids + ids[-1:] * (_MOST_WORDS - len(ids)) if len(ids) <= _MOST_WORDS else [_ABSENT] * _MOST_WORDS


def _token(text: str, vocabulary: Vocabulary) -> str:
    return SPACE + text.replace(" ", SPACE) if vocabulary.has_pieces else text
