"""The trained captioner that comes with the package. This folder is its run folder.

It learnt from `everyday` and COCO, and is for non-commercial use. docs/model-card.md describes it.
"""

import os

from tfrecords_tools.io import files

NAME = "shipped"
FOLDER = os.path.dirname(__file__)


def resolve(path: str) -> str:
    """The folder of a model. `shipped` is this one, unless the user has a folder of that name."""
    if path.startswith("hf://"):
        from vrcda_tf.runs import from_hub

        return from_hub.folder(path)
    return FOLDER if path == NAME and not files.exists(path) else path
