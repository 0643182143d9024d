"""Tokenizers, the vocabulary, and lists of words."""
