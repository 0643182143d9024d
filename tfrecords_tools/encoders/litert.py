"""Runs a `.tflite` model on the CPU, without TensorFlow."""

from ai_edge_litert.interpreter import Interpreter

from tfrecords_tools.io.process import cores, hidden_native_logs

_MAX_THREADS = 16  # One photo's matrices are too small to keep more busy.


def interpreter(model: bytes) -> Interpreter:
    """Opens a `.tflite` file's content for XNNPACK, with a thread a core. It serves one call at a time."""
    with hidden_native_logs():  # It announces XNNPACK.
        opened = Interpreter(model_content=model, num_threads=min(cores(), _MAX_THREADS))
        opened.allocate_tensors()
    return opened
