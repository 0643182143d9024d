"""Writes a SavedModel that TF Serving can load."""

import dataclasses
import os
import pathlib
from collections.abc import Sequence

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tfrecords_tools.encoders.encoder import Encoder
from tfrecords_tools.encoders.encoder import load as load_encoder
from tfrecords_tools.io.errors import require
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import deployment, manifest, publishing, warm_up
from vrcda_tf.exporting.settings import ExportSettings
from vrcda_tf.inference import export_folder, signatures
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.runs import tuned_encoder, weights
from vrcda_tf.runs.run import Run


def export(runs: Sequence[Run], settings: ExportSettings, options: Decoding) -> Export:
    """Writes the next numbered version."""
    export_dir, checkpoint = settings.export_dir, settings.checkpoint
    predictor = Predictor.of(runs, options, checkpoint, settings.names)
    tuned = tuned_encoder.weights(runs[0], checkpoint)
    encoder = load_encoder(runs[0].encoder, tuned=tuned) if runs[0].encoder else None
    with publishing.staging(export_dir) as staged:
        _save_graph(staged, predictor, encoder, is_tuned=bool(tuned))
        require_servable(staged)
        version = manifest.describe(staged, runs, options, checkpoint, encoder)
        version = dataclasses.replace(version, calibration=tuple(predictor.calibration))
        version.save()
        if predictor.retriever:
            predictor.retriever.lexicon.save(os.path.join(staged, export_folder.ASSETS))
        warm_up.write(os.path.join(staged, export_folder.WARM_UP), version)
        deployment.write_configs(export_dir, takes_photos=bool(encoder))
        return dataclasses.replace(version, path=publishing.publish(staged, export_dir))


def require_servable(version: str) -> None:
    """Refuses a graph that needs what stock TF Serving lacks: XLA, Python, or ops from outside its core."""
    content = pathlib.Path(version, export_folder.GRAPH).read_bytes()
    graph = saved_model_pb2.SavedModel.FromString(content).meta_graphs[0].graph_def
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    ops = {node.op for node in nodes} - {function.signature.name for function in functions}
    needs = sorted(op for op in ops if op.startswith("Xla") or "PyFunc" in op or not hasattr(tf.raw_ops, op))
    if any(part.attr["_XlaMustCompile"].b for part in [*nodes, *functions]):
        needs.append("XLA (jit_compile=True)")
    require(
        not needs,
        f"TF Serving could not run this model, which needs {', '.join(needs)}, so no version was written. "
        "Build the encoder and any plugin from core TensorFlow ops, or serve the run with `vrcda serve`.",
    )


def _save_graph(path: str, predictor: Predictor, encoder: Encoder | None, is_tuned: bool) -> None:
    """A plain module that tracks the variables stores each once. `graphs` reads its attributes back."""
    module = tf.Module()
    module.captioners = [weights.named(model) for model in predictor.models]
    if predictor.retriever:
        module.retriever = predictor.retriever.variables
    if encoder:
        module.encoder = encoder.variables
        module.encode = tf.function(encoder.__call__, [signatures.IMAGE_BYTES], autograph=False)
    functions = signatures.build(predictor, module.encode if encoder else None, is_tuned=is_tuned)
    tf.saved_model.save(
        module, path, functions, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )
