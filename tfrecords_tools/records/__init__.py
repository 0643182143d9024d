"""The data folder: its TFRecords' schema, their writer, and the input pipeline."""
