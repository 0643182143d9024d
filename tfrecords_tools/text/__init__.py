"""Tokenizers, the vocabulary, and lists of words."""

from tfrecords_tools.text.tokenizers import Tokenizer, detect, for_scores, join, tokenize

__all__ = ["Tokenizer", "detect", "for_scores", "join", "tokenize"]
