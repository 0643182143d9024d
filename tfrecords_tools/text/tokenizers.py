"""Captions to words and back, as the benchmarks and the metrics spell them. `pieces` keeps them as typed.

- `ptb` gives the words of the metrics' Penn Treebank tokenizer: "man's" is `man 's`, "t-shirt" one word.
- `plain` is the ON-LSTM paper's: "&" becomes "and", and punctuation a space.
- `characters` splits unspaced scripts by character, and keeps other words and numbers whole.

All three fold case and drop sentence punctuation. The patterns are RE2's.
"""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

import regex

if TYPE_CHECKING:
    import tensorflow as tf

Tokenizer = Literal["ptb", "plain", "characters"]
ScoringTokenizer = Literal[Tokenizer, "spaces"]  # `spaces` changes nothing, for text that is already split.
_Rules = list[tuple[str, str]]  # Patterns and their replacements, applied in order.

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_RUN = r"[\pL\pN][\pL\pN\pM\x{200c}\x{200d}]*"
_NUMBER = r"\d+(?:[.,:]\d+)+"
_WORD = rf"(?:{_NUMBER}|{_RUN})(?:[-/_']{_RUN})*"
_CLITIC = r"n't|'(?:s|m|d|re|ve|ll)"
_ABBREVIATIONS = (
    "mr|mrs|ms|dr|prof|jr|sr|st|ave|blvd|rd|mt|ft|sq|inc|co|corp|ltd|bros|dept|vs|etc"
    "|jan|feb|apr|aug|sept?|oct|nov|dec"
)
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_PTB_TOKENS = [
    r"[a-z](?:\.[a-z])+\.\B",  # t.v.
    r"[a-z][a-z0-9]*(?:\.[a-z][a-z0-9]*)+",  # example.com
    rf"(?:{_ABBREVIATIONS})\.",
    _WORD,
    r"'(?:s|m|d|re|ve|ll|[2-9]0s)\b|'n'",
    r"-[lr][rsc]b-|</?[a-z]+>|[#@][a-z]+|[?!]{2,}",  # The metrics keep brackets, <unk>, #tags and "!!".
    r"[#$%&*+/<=>@\\^_|~()\[\]{}°\p{Sc}]",
]


def _keep_only(*tokens: str) -> tuple[str, str]:
    """The rule that sets these tokens apart and drops all else."""
    return f"({'|'.join(tokens)})|.", r"\1 "


_CLEANING: _Rules = [
    (r"[‘’ʼ]|&apos;", "'"),
    (r"[‐‑]", "-"),
    (r"&amp;", "&"),
    (r"&quot;|&nbsp;", " "),
    (r"\x{ad}", ""),  # A soft hyphen.
    (r"(\d)\x{2044}(\d)", r"\1/\2"),  # These two mend what NFKC does to "½" and to a Thai vowel.
    (r"\x{e4d}\x{e32}", "\u0e33"),
]
# The script rules. The geresh and gershayim are part of a Hebrew word, but Unicode calls them punctuation, so
# two modifier letters that NFKC never leaves in a text (ʰ and ʱ) replace them while words are split.
_HEBREW = "[א-ת]"
_BEFORE_SPLITTING: _Rules = [
    (r"i\x{307}", "i"),  # The lower case of the Turkish İ comes with a second dot.
    (rf"({_HEBREW})(?:״|[\"”]|'')({_HEBREW}\PL*$)", r"\1ʱ\2"),  # It stands before a word's last letter.
    (rf"({_HEBREW})״({_HEBREW})", r"\1ʱ\2"),
    (rf"({_HEBREW})׳|([גזצץחת])'", r"\1\2ʰ"),
]
_AFTER_SPLITTING: _Rules = [("ʰ", "׳"), ("ʱ", "״")]
_SPLITTING: dict[Tokenizer, _Rules] = {
    "ptb": [
        (rf"({_CLITIC}|'n')($|[^\pL\pN])", r" \1 \2"),
        (rf"({_CLITIC}) ", r" \1 "),  # The first of two, as in "shouldn't've".
        _keep_only(*_PTB_TOKENS),
        (r"(?:^| )(?:(can)(not)|(gon|wan)(na)|(got)(ta)) ", r" \1\3\5 \2\4\6 "),
        *((f"\\{bracket}", name) for bracket, name in _BRACKETS.items()),
    ],
    "plain": [("&", " and "), _keep_only(_RUN)],
    "characters": [(rf"({_UNSPACED}\pM*)", r" \1 "), _keep_only(_WORD)],
}
_JOINING: dict[Tokenizer, _Rules] = {
    "ptb": [
        (rf"([\pL\pN]) ({_CLITIC}|[?!]{{2,}})( |$)", r"\1\2\3"),
        (r"(^| )(gon|wan) na( |$)", r"\1\2na\3"),
        (r"([#$]) ([0-9])", r"\1\2"),
        (r"([0-9]) %", r"\1%"),
        *((f"{name} ?" if "-l" in name else f" ?{name}", bracket) for bracket, name in _BRACKETS.items()),
    ],
    "plain": [],
    "characters": [(rf" ?({_UNSPACED}\pM*) ?", r"\1")],
}


def detect(captions: Sequence[str]) -> Tokenizer:
    """`characters` if most captions hold an unspaced script such as Chinese, else `ptb`."""
    unspaced = sum(map(bool, map(regex.compile(_UNSPACED).search, captions)))
    return "characters" if 2 * unspaced > len(captions) else "ptb"


def is_unspaced(token: str) -> bool:
    """Whether a token begins with a letter of an unspaced script."""
    return bool(regex.match(rf"(?!\pM){_UNSPACED}", token))


def for_scores(tokenizer: str) -> Tokenizer | None:
    """How to score a model that learnt by a tokenizer. None leaves it to the references' script."""
    suited: dict[str, Tokenizer] = {"ptb": "ptb", "plain": "ptb", "characters": "characters"}
    return suited.get(tokenizer)


def tokenize_for_scores(captions: Sequence[str], tokenizer: ScoringTokenizer) -> list[list[str]]:
    """What `tokenize` gives, in plain Python, so that scoring does not load TensorFlow."""
    if tokenizer == "spaces":
        return [caption.split() for caption in captions]
    rules = _CLEANING + _BEFORE_SPLITTING + _SPLITTING[tokenizer] + _AFTER_SPLITTING
    compiled = [(_from_re2(pattern), replacement) for pattern, replacement in rules]

    @functools.cache
    def words(piece: str) -> list[str]:
        text = unicodedata.normalize("NFKC", piece.encode(errors="ignore").decode()).lower()
        for pattern, replacement in compiled:
            text = pattern.sub(replacement, text)
        return text.split()

    return [[word for piece in caption.split() for word in words(piece)] for caption in captions]


def _from_re2(pattern: str) -> regex.Pattern:
    """RE2 spells code points otherwise, and its digits and word boundaries are ASCII's."""
    pattern = regex.sub(r"\\x\{(\w+)\}", lambda found: chr(int(found[1], 16)), pattern)
    return regex.compile(regex.sub(r"\\[dbB]", r"(?a:\g<0>)", pattern))


def tokenize(
    captions: Sequence[str], tokenizer: ScoringTokenizer, script_rules: bool = True
) -> list[list[str]]:
    """Splits captions into words.

    Args:
        captions: Text as typed.
        tokenizer: Which rules to use.
        script_rules: Whether to keep the marks inside Hebrew words, and to fold the Turkish İ to i.

    Returns:
        Each caption's words. No word is empty or holds white space.
    """
    if tokenizer == "spaces":
        return [caption.split() for caption in captions]
    import tensorflow as tf
    import tensorflow_text  # Here, so that `join` and the exports built on it need core TensorFlow alone.

    # A corpus repeats few pieces many times, so the rules see each distinct piece once.
    pieces = list({piece for caption in captions for piece in caption.split()})
    encoded = [piece.encode(errors="ignore") for piece in pieces]  # JSON allows half an emoji.
    text = tensorflow_text.normalize_utf8(tf.constant(encoded, tf.string), "NFKC")
    text = tf.strings.lower(text, encoding="utf-8")
    before, after = (_BEFORE_SPLITTING, _AFTER_SPLITTING) if script_rules else ([], [])
    text = _rewrite(text, _CLEANING + before + _SPLITTING[tokenizer] + after)
    split = tensorflow_text.WhitespaceTokenizer().tokenize(text).to_list()
    words = {piece: [word.decode() for word in row] for piece, row in zip(pieces, split, strict=True)}
    return [[word for piece in caption.split() for word in words[piece]] for caption in captions]


def join(words: tf.Tensor, tokenizer: Tokenizer) -> tf.Tensor:
    """Words [..., T], padded with "", as natural text [...] that tokenizes back to them. Core ops only."""
    import tensorflow as tf

    text = tf.strings.strip(tf.strings.reduce_join(words, axis=-1, separator=" "))
    return _rewrite(text, [(" +", " "), *_JOINING[tokenizer]])


def detokenize(words: Iterable[str], tokenizer: Tokenizer) -> str:
    """What `join` gives for one caption's words, in plain Python."""
    text = " ".join(word for word in words if word)
    for pattern, replacement in _JOINING[tokenizer]:
        text = regex.sub(pattern, replacement, text)
    return text


def _rewrite(text: tf.Tensor, rules: _Rules) -> tf.Tensor:
    import tensorflow as tf

    for pattern, replacement in rules:
        text = tf.strings.regex_replace(text, pattern, replacement)
    return text
