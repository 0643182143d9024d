"""Writes one .tflite model, with the encoder and the whole decoder inside, in LiteRT's built-in ops."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfrecords_tools.encoders import conversion
from tfrecords_tools.io import storage
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import manifest, publishing
from vrcda_tf.exporting.settings import ExportSettings
from vrcda_tf.inference import export_folder, litert
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.inference.signatures import Tensors, region_mask
from vrcda_tf.runs import tuned_encoder, weights
from vrcda_tf.runs.run import Run


def export(runs: Sequence[Run], settings: ExportSettings, options: Decoding) -> Export:
    """Writes the next numbered version."""
    export_dir, checkpoint, precision = settings.export_dir, settings.checkpoint, settings.precision
    predictor = Predictor.of(runs, options, checkpoint, settings.names)
    tuned = tuned_encoder.weights(runs[0], checkpoint)
    encoder = conversion.traceable(runs[0].encoder, precision, tuned) if runs[0].encoder else None
    version = manifest.describe("", runs, options, checkpoint, encoder)
    version = dataclasses.replace(version, vocabulary=predictor.vocabulary)  # It spells the names too.

    functions = _decoder_signatures(predictor, version.regions)
    variables = [variable for model in predictor.models for variable in weights.named(model).values()]
    variables += predictor.retriever.variables.values() if predictor.retriever else []
    if encoder:
        functions[litert.ENCODE] = _encoder_signature(encoder)
        variables += encoder.variables
    flatbuffer = conversion.convert(functions, variables, precision, what="This model")

    with publishing.staging(export_dir) as staged:
        version = dataclasses.replace(version, path=staged, format="litert", encoder_precision=precision)
        storage.write_bytes(os.path.join(staged, export_folder.FLATBUFFER), flatbuffer)
        version.save()
        litert.load(version).warm_up()  # Each signature has run once before anyone can load it.
        return dataclasses.replace(version, path=publishing.publish(staged, export_dir))


def _encoder_signature(encoder: Any) -> Any:
    def encode(pixels: tf.Tensor) -> Tensors:
        regions, boxes = encoder.encode_float(pixels)
        return {"regions": regions, "boxes": boxes}

    return _trace(encode, [1, *encoder.size, 3], "pixels")


def _decoder_signatures(predictor: Predictor, most_regions: int) -> dict[str, Any]:
    def decode(regions: tf.Tensor) -> Tensors:
        return predictor.caption_ids(regions, region_mask(regions))

    def details(regions: tf.Tensor) -> Tensors:
        return predictor.detail_ids(regions, region_mask(regions))

    shape = [1, most_regions, predictor.channels]
    return {
        litert.DECODE: _trace(decode, shape, "regions"),
        litert.DECODE_WITH_DETAILS: _trace(details, shape, "regions"),
    }


def _trace(function: Callable[[tf.Tensor], Tensors], shape: list[int], name: str) -> Any:
    return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape, name=name))
