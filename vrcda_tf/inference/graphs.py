"""Runs a run folder or a SavedModel export in TensorFlow."""

import contextlib
import dataclasses
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.framework import types_pb2

from tfrecords_tools import devices, encoders
from tfrecords_tools.encoders import EncoderPrecision, EncoderSpec
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference import export_folder, signatures
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.inference.servable import InvalidInputError, Row, Servable, TensorType, decode_photos, rows
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.naming.retrieval import Retriever
from vrcda_tf.runs import names as run_names
from vrcda_tf.runs import tuned_encoder, weights
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Checkpoint


@dataclasses.dataclass(frozen=True, eq=False)
class GraphServable(Servable):
    """Its `functions` are `tf.function`s, or the signatures of a loaded SavedModel."""

    owner: Any  # Keeps the variables alive.
    # Decodes a photo for functions that take pixels. Those of a SavedModel take the bytes.
    read: Callable[[bytes], np.ndarray] | None = None

    @property
    def reads_any_photo(self) -> bool:
        return self.read is not None

    def predict(self, signature: str, batch: Sequence[Any]) -> list[Row]:
        if self.read and isinstance(batch[0], bytes):
            batch = decode_photos(self.read, batch)
        inputs = tf.constant(batch if isinstance(batch[0], bytes) else np.stack(batch))
        try:
            outputs = self.function(signature)(**{self.input_name(signature): inputs})
        except tf.errors.InvalidArgumentError as error:
            asserted = re.search(r"assertion failed: \[(.*?)\]", error.message)
            reason = asserted[1] if asserted else "TensorFlow cannot decode this input."
            raise InvalidInputError(reason) from error
        return rows({name: value.numpy() for name, value in outputs.items()})

    def output_types(self, signature: str) -> dict[str, TensorType]:
        function = self.functions[signature]
        if isinstance(function, tf.types.experimental.PolymorphicFunction):
            function = function.get_concrete_function()
        return {
            name: (types_pb2.DataType.Name(output.dtype.as_datatype_enum), output.shape.as_list())
            for name, output in sorted(function.structured_outputs.items())
        }


def from_runs(
    paths: Sequence[str],
    options: Decoding,
    checkpoint: Checkpoint,
    precision: EncoderPrecision,
    names: str | None,
) -> Servable:
    """Loads one run folder, or several as an ensemble."""
    runs = Run.open_all(paths)
    run = runs[0]
    _require_encoder(bool(run.encoder), precision)
    predictor = Predictor.of(runs, options, checkpoint, names)
    if not run.encoder:
        functions = signatures.build(predictor, None)
        return GraphServable(functions, False, run.regions, run.channels, options.n_best, predictor)
    tuned = tuned_encoder.weights(run, checkpoint)
    return with_encoder(predictor, encoders.load(run.encoder, precision, tuned), is_tuned=bool(tuned))


def from_saved_model(
    export: Export, options: Decoding, precision: EncoderPrecision, names: str | None
) -> Servable:
    """Loads one version. Other options, names or precision build new signatures on the stored weights."""
    _require_encoder(bool(export.encoder), precision)
    devices.enable_memory_growth()
    encoder = _encoder_at(export, precision)
    try:
        with _without_glob_characters(export.path) as path:
            module = tf.saved_model.load(path)
    except (OSError, ValueError, IndexError, RuntimeError, DecodeError, tf.errors.OpError) as error:
        raise export.damaged(error) from error
    functions = module.signatures
    if options != export.decoding or encoder or names is not None:
        assets, head = os.path.join(export.path, export_folder.ASSETS), getattr(module, "retriever", None)
        models = _rebuilt_models(export, module, run_names.retriever(assets, export.models[0], names, head))
        predictor = Predictor(models, export.vocabulary, options, calibration=export.calibration)
        if encoder:
            return with_encoder(predictor, encoder)
        functions = signatures.build(
            predictor, module.encode if export.encoder else None, is_tuned=export.is_tuned
        )
    sizes = export.regions, export.channels, options.n_best
    return GraphServable(functions, bool(export.encoder), *sizes, module)


def _rebuilt_models(export: Export, module: Any, retriever: Retriever | None) -> list[Captioner]:
    try:
        models = [Captioner(config, len(export.vocabulary), export.channels) for config in export.models]
    except UserError as error:  # A plugin's part is not registered.
        raise UserError(
            f"{export.path} runs without its plugin, but not with other decoding options or another "
            f"precision, for which the model is built again. {error}"
        ) from None
    for model, stored in zip(models, module.captioners, strict=True):
        weights.assign(weights.named(model), stored)
        model.retriever = retriever
    return models


def with_encoder(predictor: Predictor, encoder: Any, is_tuned: bool = False) -> Servable:
    """The signatures of a decoder behind an encoder from `encoders.load`."""
    pixels = tf.TensorSpec([None, *encoder.size, 3])
    functions = signatures.build(predictor, encoder.encode, pixels, is_tuned=is_tuned)
    sizes = encoder.regions, encoder.channels, predictor.options.n_best
    return GraphServable(functions, True, *sizes, (predictor, encoder), encoder.read)


def _require_encoder(has_encoder: bool, precision: EncoderPrecision) -> None:
    require(
        has_encoder or precision == "float32",
        "This model was trained on imported features, so it has no encoder. Leave out --encoder_precision.",
    )


def _encoder_at(export: Export, precision: EncoderPrecision) -> Any:
    """An encoder to use in place of the SavedModel's own, which is float32."""
    if not export.encoder or precision == "float32":
        return None
    require(
        not (export.is_tuned or export.encoder["name"].startswith("keras-")),
        f"{export.path} holds its {'fine-tuned' if export.is_tuned else '.keras'} encoder in float32 only. "
        f"For --encoder_precision={precision}, give the run folder.",
    )
    return encoders.load(EncoderSpec(export.encoder["name"], export.encoder["grid"]), precision)


@contextlib.contextmanager
def _without_glob_characters(folder: str) -> Iterator[str]:
    """TensorFlow takes the path of a checkpoint as a pattern, so `exp [v1]` is read through a link."""
    if files.is_remote(folder) or not re.search(r"[*?\[\\]", folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        os.symlink(os.path.abspath(folder), link := os.path.join(scratch, "version"))
        yield link
