"""From a user's photos, features and captions to TFRecords and batches. Knows no captioner."""

import tfrecords_tools.aliases  # noqa: F401
