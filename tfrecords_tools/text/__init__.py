"""Tokenizers, the vocabulary, and lists of words."""

from tfrecords_tools.text.languages import is_english, suits_official_tokenizer
from tfrecords_tools.text.tokenizers import Tokenizer, detect, for_scores, join, tokenize

__all__ = ["Tokenizer", "detect", "for_scores", "is_english", "join", "suits_official_tokenizer", "tokenize"]
