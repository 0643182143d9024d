"""From a user's photos, features and captions to TFRecords and batches. Knows no captioner."""

from tfrecords_tools import keras_setup

keras_setup.choose_backend()
