"""The requests that TF Serving runs before it lets a version answer anyone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import model_pb2, predict_pb2, prediction_log_pb2

from vrcda_tf.inference.export_folder import MODEL_NAME, Export
from vrcda_tf.inference.servable import FEATURES, examples


def predict_request(model: model_pb2.ModelSpec, batch: Sequence[Any]) -> predict_pb2.PredictRequest:
    """The gRPC request for a batch of photos' bytes, or of features."""
    name, dtype = ("image_bytes", object) if isinstance(batch[0], bytes) else ("features", np.float32)
    return predict_pb2.PredictRequest(
        model_spec=model, inputs={name: tf.make_tensor_proto(np.array(batch, dtype))}
    )


def write(path: str, export: Export) -> None:
    """Writes a request for each signature, as a TFRecord of `PredictionLog`s."""
    with tf.io.TFRecordWriter(path) as writer:
        for signature, example in examples(bool(export.encoder), export.regions, export.channels).items():
            if signature == FEATURES and export.is_tuned:
                continue
            model = model_pb2.ModelSpec(name=MODEL_NAME, signature_name=signature)
            log = prediction_log_pb2.PredictionLog(predict_log={"request": predict_request(model, [example])})
            writer.write(log.SerializeToString())
