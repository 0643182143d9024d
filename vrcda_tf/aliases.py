"""Keeps the import paths and method names of version 0.1 working."""

import sys
from collections.abc import Callable
from typing import TypeVar

from tfrecords_tools.aliases import Aliases

Class = TypeVar("Class", bound=type)

MOVED = {
    "vrcda_tf.captioner": "vrcda_tf.models.captioner",
    "vrcda_tf.checkpoints": "vrcda_tf.runs.checkpoints",
    "vrcda_tf.config": "vrcda_tf.models.config",
    "vrcda_tf.evaluation.trees": "vrcda_tf.inference.trees",
    "vrcda_tf.predictor": "vrcda_tf.inference.predictor",
    "vrcda_tf.recipes": "vrcda_tf.runs.recipes",
    "vrcda_tf.report.assets": "vrcda_tf.inference.display.assets",
    "vrcda_tf.report.explanation": "vrcda_tf.inference.display.explanation",
    "vrcda_tf.report.notebook": "vrcda_tf.inference.display.notebook",
    "vrcda_tf.report.thumbnails": "vrcda_tf.inference.display.thumbnails",
    "vrcda_tf.run": "vrcda_tf.runs.run",
    "vrcda_tf.serving.caption": "vrcda_tf.inference.caption",
    "vrcda_tf.serving.deployment": "vrcda_tf.exporting.deployment",
    "vrcda_tf.serving.exporting": "vrcda_tf.exporting.saved_model",
    "vrcda_tf.serving.inputs": "vrcda_tf.inference.inputs",
    "vrcda_tf.serving.layout": "vrcda_tf.inference.export_folder",
    "vrcda_tf.serving.loading": "vrcda_tf.inference.loading",
    "vrcda_tf.serving.model": "vrcda_tf.inference.model",
    "vrcda_tf.serving.servable": "vrcda_tf.inference.servable",
    "vrcda_tf.serving.signatures": "vrcda_tf.inference.signatures",
    "vrcda_tf.shipped": "vrcda_tf.runs.shipped",
    "vrcda_tf.training.settings": "vrcda_tf.runs.settings",
    "vrcda_tf.weights": "vrcda_tf.runs.weights",
}

sys.meta_path.insert(0, Aliases(MOVED))


def renamed(**new_names: str) -> Callable[[Class], Class]:
    """A class decorator: each old method name can still be called, and overridden by a subclass."""

    def link(cls: type) -> None:
        for old, new in new_names.items():
            if (method := vars(cls).get(new) or vars(cls).get(old)) is not None:
                setattr(cls, old, method)
                setattr(cls, new, method)

    def decorate(cls: Class) -> Class:
        link(cls)
        cls.__init_subclass__ = classmethod(link)  # type: ignore[method-assign, assignment]
        return cls

    return decorate
