"""Scores captions against references, and compares systems. docs/scores.md is the manual."""
