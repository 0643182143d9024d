"""Benchmarks and studies that a reader can rerun. Not installed."""
