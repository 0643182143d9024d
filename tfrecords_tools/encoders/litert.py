"""Runs a `.tflite` model on the CPU, without TensorFlow."""

from ai_edge_litert.interpreter import Interpreter

from tfrecords_tools.io.process import cores, hidden_native_logs

_MAX_THREADS = 16  # One photo's matrices are too small to keep more busy.


def interpreter(model: str | bytes, threads: int | None = None) -> Interpreter:
    """Opens a LiteRT model, which XNNPACK then runs. An interpreter serves one call at a time.

    Args:
        model: The local path of a `.tflite` file, or its bytes.
        threads: How many threads share one call. By default, one for each core.

    Returns:
        An interpreter whose tensors are allocated.
    """
    source = {"model_content": model} if isinstance(model, bytes) else {"model_path": model}
    with hidden_native_logs():  # It announces XNNPACK.
        opened = Interpreter(**source, num_threads=threads or min(cores(), _MAX_THREADS))
        opened.allocate_tensors()
    return opened
