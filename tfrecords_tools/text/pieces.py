"""Captions as they were typed, in SentencePiece's pieces.

A piece after a space begins with `SPACE`. A line break is a piece of its own, and counts as a space too, so
a line's first word is the same piece as anywhere else.
"""

import collections
import io
import itertools
import re
from collections.abc import Iterator, Sequence

import tqdm

from tfrecords_tools.text import tokenizers

SPACE = "▁"
LINE_BREAK = "\n"

_MERGES = 16_000
# The most characters in a piece. In a script without spaces, merges would swallow whole clauses.
_LONGEST, _LONGEST_UNSPACED = 24, 2
_UNKNOWN = "<unknown word>"
_RESERVED = "▅"  # SentencePiece's trainer drops each sentence that holds it.
_BLANKS = re.compile(f"[\\x00-\\x20{SPACE}]+")
_MANY_CAPTIONS = 100_000  # From here on, the work is long enough to report its progress.
_CHUNK = 10_000


def learn(captions: Sequence[str], min_count: int, known: Sequence[str] = ()) -> list[str]:
    """Learns pieces by byte-pair encoding.

    Args:
        captions: Text as typed.
        min_count: How often a piece must be used. A rarer word is spelt in shorter pieces.
        known: Pieces that the vocabulary has already.

    Returns:
        The pieces that are used that often, the commonest first, and then every character.
    """
    import sentencepiece

    texts = [text for text in map(normalize_spacing, captions) if text]
    if not texts:
        return []
    characters = sorted(set(SPACE).union(*texts) - {" "})
    lines = (
        line for text in texts for line in re.split(f"[{LINE_BREAK}{_RESERVED}]", text) if line.strip(" ")
    )
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=itertools.chain([next(lines, ".")], lines),  # The trainer needs a sentence.
        model_writer=model,
        model_type="bpe",
        vocab_size=len(characters) + _MERGES,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        max_sentencepiece_length=_LONGEST_UNSPACED if tokenizers.detect(texts) == "characters" else _LONGEST,
        max_sentence_length=2**20,
        unk_piece=_UNKNOWN,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    trained = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    merged = [piece for piece in trained.id_to_piece([*range(1, len(trained))]) if not _is_clause(piece)]
    counts = collections.Counter(itertools.chain.from_iterable(split(texts, [*known, *merged, *characters])))
    return [piece for piece, count in counts.most_common() if count >= min_count] + characters


def split(captions: Sequence[str], pieces: Sequence[str]) -> Iterator[list[str]]:
    """Splits each caption into the fewest of these pieces. A tie goes to the earlier ones.

    If the pieces have no line break, it is read as a space.
    """
    import sentencepiece
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    model = ModelProto()  # A unigram model in which all pieces are nearly equally likely.
    model.normalizer_spec.name = "identity"
    model.pieces.add(piece=_UNKNOWN, type=ModelProto.SentencePiece.UNKNOWN)
    for rank, piece in enumerate(dict.fromkeys([*pieces, SPACE])):
        model.pieces.add(piece=piece, score=-1 - 1e-5 * rank)
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.SerializeToString())
    line_break = f"{LINE_BREAK} " if LINE_BREAK in pieces else " "
    is_quick = len(captions) < _MANY_CAPTIONS
    with tqdm.tqdm(
        desc="Tokenizing", total=len(captions), unit="caption", mininterval=5, disable=is_quick
    ) as bar:
        for start in range(0, len(captions), _CHUNK):
            texts = map(normalize_spacing, captions[start : start + _CHUNK])
            chunk = [text.replace(LINE_BREAK, line_break) for text in texts]
            yield from processor.encode(chunk, out_type=str)
            bar.update(len(chunk))


def _is_clause(piece: str) -> bool:
    return len(piece) > _LONGEST_UNSPACED and any(map(tokenizers.is_unspaced, piece))


def single_spaced(caption: str) -> str:
    """A caption on one line: each run of spaces, tabs, line breaks and other controls becomes one space."""
    text = caption.encode(errors="ignore").decode()  # JSON allows half an emoji.
    return _BLANKS.sub(" ", text).strip(" ")


def normalize_spacing(caption: str) -> str:
    """A caption as a model learns it: its lines, each single-spaced, without empty ones at either end."""
    return LINE_BREAK.join(map(single_spaced, re.split("\r*\n|\r", caption))).strip(LINE_BREAK)
