"""Image captioning with VRCDA, ON-LSTM, Up-Down and Transformer decoders.

    model = vrcda_tf.load()  # The shipped model. Or name a run folder, or an export.
    model.caption("dog.jpg")

`prepare`, `train`, `evaluate`, `score`, `compare` and `export` do what the commands of those names do.
TensorFlow is imported only when it is needed.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from tfrecords_tools.io.errors import UserError

if TYPE_CHECKING:
    from vrcda_tf.api import compare, evaluate, export, load, prepare, score, train
    from vrcda_tf.inference.caption import Caption
    from vrcda_tf.inference.model import Model
    from vrcda_tf.models.plugins import register
    from vrcda_tf.serving.client import Client

__version__ = "0.4.0"
__all__ = [
    "Caption",
    "Client",
    "Model",
    "UserError",
    "compare",
    "evaluate",
    "export",
    "load",
    "prepare",
    "register",
    "score",
    "train",
]

# The module of each name that is not in `api`.
_MODULES = {
    "Caption": "inference.caption",
    "Client": "serving.client",
    "Model": "inference.model",
    "register": "models.plugins",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"vrcda_tf.{_MODULES.get(name, 'api')}:{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
