"""Converts TensorFlow functions to LiteRT models: an encoder alone, or one with a decoder behind it."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfrecords_tools import keras_setup
from tfrecords_tools.encoders import encoder, siglip
from tfrecords_tools.encoders.spec import BUILT_IN, EncoderPrecision, EncoderSpec, Tuned
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.process import hidden_native_logs


def traceable(spec: EncoderSpec, precision: EncoderPrecision, tuned: Tuned = None) -> encoder.Encoder:
    """The encoder whose `encode_float` is traced for a LiteRT model of this precision."""
    _require_supported(precision)
    # The rotation starts from the checkpoint's own arrays, so a fine-tuned SigLIP is quantized without it.
    if spec.network in siglip.REPOSITORIES and precision == "int8" and not tuned:
        with keras_setup.channels_last():
            network = siglip.load_for_int8(spec.network, spec.image_size or BUILT_IN[spec.network].image_size)
        return encoder.Encoder(network, spec.grid)
    return encoder.load(spec, tuned=tuned)


def convert_encoder(network: encoder.Encoder, precision: EncoderPrecision, what: str) -> bytes:
    """A model from `rgb` [1, height, width, 3] to `regions` and `boxes`. `convert` has the arguments."""

    def encode(rgb: tf.Tensor) -> dict[str, tf.Tensor]:
        regions, boxes = network.encode_float(rgb)
        return {"regions": regions, "boxes": boxes}

    one_photo = tf.TensorSpec([1, *network.size, 3], name="rgb")
    function = tf.function(encode, autograph=False).get_concrete_function(one_photo)
    return convert({"serving_default": function}, network.variables, precision, what)


def convert(
    functions: Mapping[str, Any], variables: Sequence[tf.Variable], precision: EncoderPrecision, what: str
) -> bytes:
    """Converts functions to one LiteRT model of built-in ops, which needs no Flex delegate.

    Args:
        functions: Concrete functions, by the names of their signatures.
        variables: The variables that they read.
        precision: "float32", or "int8" for dynamic-range quantization. That rounds each large weight matrix
            to 8 bits, and its inputs as they arrive, so it needs no calibration photos.
        what: The subject of the error message.

    Returns:
        The bytes of a `.tflite` file.

    Raises:
        UserError: If LiteRT cannot express the functions. The message names the ops that it lacks.
    """
    _require_supported(precision)
    module = tf.Module()
    module.weights = list(variables)
    with tempfile.TemporaryDirectory() as folder, hidden_native_logs():
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, folder, dict(functions), options)
        try:
            converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=list(functions))
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
            converter.optimizations = [tf.lite.Optimize.DEFAULT] if precision == "int8" else []
            return converter.convert()
        except Exception as error:  # The converter's own class is private, and it raises others too.
            raise UserError(f"{what} cannot be converted to LiteRT: {_reason(error)}.") from error


def _require_supported(precision: EncoderPrecision) -> None:
    require(
        precision in ("float32", "int8"),
        f"LiteRT has no {precision}. Give --encoder_precision=int8 or --encoder_precision=float32.",
    )


def _reason(error: Exception) -> str:
    """The gist of the converter's message, which may run to pages."""
    message = str(error)
    if ops := sorted(set(re.findall(r"'tf\.(\w+)' op is neither a custom op nor a flex op", message))):
        return f"it has no built-in op for this use of {', '.join(ops)}"
    first = re.search(r"error: (?:loc\(.*\): )?(.+)", message)
    return (first[1] if first else message.strip().partition("\n")[0])[:300].rstrip(".")
