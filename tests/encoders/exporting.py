"""Checks that an encoder survives in a SavedModel."""

import numpy as np
import tensorflow as tf


def assert_exports(encoder, image_bytes, expected, folder):
    """Loads it as TF Serving does, into a bare session, where an untracked variable stays uninitialised."""
    module = tf.Module()
    module.weights = encoder.variables
    serve = tf.function(
        lambda x: {"regions": encoder(x)[0]}, input_signature=[tf.TensorSpec([None], tf.string)]
    )
    tf.saved_model.save(module, str(folder), serve)
    stored = (folder / "saved_model.pb").read_bytes()
    assert b"_XlaMustCompile" not in stored and b"PyFunc" not in stored
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def[
            "serving_default"
        ]
        regions = session.run(signature.outputs["regions"].name, {signature.inputs["x"].name: image_bytes})
    np.testing.assert_allclose(regions, expected, atol=0.01, rtol=0.002)
