"""What a run takes from its training captions: its vocabulary, its length and its names."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.terminal import log, quantity
from tfrecords_tools.text import tokenizers
from tfrecords_tools.text.vocabulary import Tokenizer, Vocabulary, choose_tokenizer
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.naming.lexicon import Lexicon
from vrcda_tf.runs import shipped
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import corpus
from vrcda_tf.training.data import TrainingData

# In characters. An outlier is longer than both _NEVER_OUTLIER and three times its folder's 95th percentile.
_NEVER_OUTLIER, MAX_CHARACTERS = 300, 5_000


@dataclasses.dataclass(frozen=True)
class TrainingText:
    """A run's training captions, and what follows from them."""

    vocabulary: Vocabulary
    config: ModelConfig  # With the length that the captions need.
    tokens: corpus.Words
    outliers: list[str]  # The image of each caption that is left out for its length.
    lexicon: Lexicon | None  # The names that it may copy are those that its captions hold.

    @classmethod
    def of_new_run(
        cls, data: TrainingData, config: ModelConfig, settings: Training, source: Run | None
    ) -> "TrainingText":
        """Learns the vocabulary, which extends that of `source`, the run to start from."""
        log.info(f"Learning the vocabulary of {quantity(len(_captions(data.images)), 'caption')}.")
        tokenizer = _tokenizer(settings, source, [*map(_captions, data.images_by_folder)])
        folders, outliers = _without_outliers(data, tokenizer, config)
        start = _starting_vocabulary(tokenizer, source)
        vocabulary = start.learn([*map(_captions, folders)], settings.min_count)
        tokens = corpus.tokenize([*itertools.chain(*folders)], vocabulary)
        require(
            any(tokens) or not outliers,
            f"Every training caption has over {MAX_CHARACTERS:,} characters, the limit. Shorten them.",
        )
        require(
            any(tokens) and len(vocabulary) > 2,
            "No word of the training captions is frequent enough. Lower --min_count.",
        )
        max_tokens = config.max_tokens or _max_tokens(tokens, vocabulary, config.max_words)
        config = dataclasses.replace(config, max_tokens=max_tokens)
        lexicon = None
        if config.copy_names:
            known = Lexicon.read(source.path if source and source.config.copy_names else shipped.FOLDER)
            lexicon = known.limited_to(None if settings.all_names else _captions(data.images))
        return cls(vocabulary, config, tokens, outliers, lexicon)

    @classmethod
    def of_stored_run(cls, data: TrainingData, run: Run) -> "TrainingText":
        folders, outliers = _without_outliers(data, run.vocabulary.tokenizer, run.config)
        tokens = corpus.tokenize([*itertools.chain(*folders)], run.vocabulary)
        lexicon = Lexicon.read(run.path) if run.config.copy_names else None
        return cls(run.vocabulary, run.config, tokens, outliers, lexicon)

    def count_cut(self) -> int:
        """How many captions have more words than --max_words."""
        limit, vocabulary = self.config.max_words, self.vocabulary
        if not limit:
            return 0
        return sum(len(vocabulary.group(vocabulary.encode(c))) > limit for c in itertools.chain(*self.tokens))


def _tokenizer(settings: Training, source: Run | None, corpora: Sequence[Sequence[str]]) -> Tokenizer:
    """The one that is asked for, or that `source` was asked for. SCST alone cannot learn new pieces."""
    if source and not settings.tokenizer and (source.training.tokenizer or not settings.xe_epochs):
        kept = source.vocabulary.tokenizer
        is_unspaced = "characters" in map(tokenizers.detect, corpora)
        return "sentencepiece" if is_unspaced and kept != "characters" else kept
    return choose_tokenizer(settings.tokenizer, corpora)


def _starting_vocabulary(tokenizer: Tokenizer, source: Run | None) -> Vocabulary:
    if not source:
        return Vocabulary(tokenizer=tokenizer)
    if tokenizer == "sentencepiece":
        return source.vocabulary.as_pieces()
    require(
        tokenizer == source.vocabulary.tokenizer,
        f"{source.path} splits words by --tokenizer={source.vocabulary.tokenizer}. Leave that flag out.",
    )
    return dataclasses.replace(source.vocabulary, sentences=False)


def _without_outliers(
    data: TrainingData, tokenizer: Tokenizer, config: ModelConfig
) -> tuple[list[list[CaptionedImage]], list[str]]:
    """Each folder's images without the captions that would set every batch's length, and whose those are."""
    if config.max_words and tokenizer != "sentencepiece":  # Then no caption can, since all are cut.
        return data.images_by_folder, []
    folders, outliers = [], []
    for images in data.images_by_folder:
        usual = np.percentile([*map(len, _captions(images))], 95, method="lower")
        limit = np.clip(3 * usual, _NEVER_OUTLIER, MAX_CHARACTERS)
        outliers += [image.name for image in images for caption in image.captions if len(caption) > limit]
        folders.append(
            [
                dataclasses.replace(image, captions=tuple(c for c in image.captions if len(c) <= limit))
                for image in images
            ]
        )
    return folders, outliers


def _max_tokens(tokens: corpus.Words, vocabulary: Vocabulary, max_words: int | None) -> int | None:
    """The longest caption's tokens and a quarter more, since a model may join the parts of two captions."""
    if max_words and not vocabulary.has_pieces:
        return None
    grouped = (vocabulary.group(vocabulary.encode(caption)) for caption in itertools.chain(*tokens))
    longest = max(sum(map(len, words[:max_words])) for words in grouped)
    return longest + longest // 4


def _captions(images: Sequence[CaptionedImage]) -> list[str]:
    return [caption for image in images for caption in image.captions]
