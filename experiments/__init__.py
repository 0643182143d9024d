"""Benchmarks and studies that a reader can rerun. Not installed."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # Or TensorFlow's warnings bury the progress.
