"""From a user's photos, features and captions to TFRecords and batches. Knows no captioner."""

import tfrecords_tools.aliases  # noqa: F401
from tfrecords_tools import keras_setup

keras_setup.choose_backend()
