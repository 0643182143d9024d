"""Runs a `.tflite` model on the CPU, without TensorFlow."""

from ai_edge_litert.interpreter import Interpreter

from tfrecords_tools.io.process import cores, hidden_native_logs

_MAX_THREADS = 16  # One photo's matrices are too small to keep more busy.


def interpreter(model: bytes, threads: int | None = None) -> Interpreter:
    """Opens a LiteRT model, which XNNPACK then runs. An interpreter serves one call at a time.

    Args:
        model: The content of a `.tflite` file.
        threads: How many threads share one call. By default, one for each core.

    Returns:
        An interpreter whose tensors are allocated.
    """
    with hidden_native_logs():  # It announces XNNPACK.
        opened = Interpreter(model_content=model, num_threads=threads or min(cores(), _MAX_THREADS))
        opened.allocate_tensors()
    return opened
