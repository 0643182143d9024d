"""Image captioning with VRCDA, ON-LSTM and Up-Down decoders.

    model = vrcda_tf.load()  # The shipped model. Or name a run folder, or an export.
    model.caption("dog.jpg")

TensorFlow is imported on first use, so that `vrcda --help` is quick.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

import vrcda_tf.aliases  # noqa: F401
from tfrecords_tools.io.errors import UserError

if TYPE_CHECKING:
    from vrcda_tf.inference.caption import Caption
    from vrcda_tf.inference.loading import Location
    from vrcda_tf.inference.model import Model
    from vrcda_tf.runs.run import Checkpoint
    from vrcda_tf.serving.client import Client

__version__ = "0.2.0"
__all__ = ["Caption", "Client", "Model", "UserError", "load"]


def load(
    model_dir: "Location" = None, *, checkpoint: "Checkpoint" = "best", batch_size: int = 16, **options: Any
) -> "Model":
    """Loads a run folder, several runs as an ensemble, an export's newest version, or one version.

    Given none, it loads the shipped model. `options` are the decoding options of the command line,
    such as `beam_size=5` or `prefix="two dogs"`.
    """
    from vrcda_tf.inference import loading, model

    return model.Model.of(loading.load(model_dir, options, checkpoint), batch_size)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    package = "serving" if name == "Client" else "inference"
    return pkgutil.resolve_name(f"vrcda_tf.{package}.{name.lower()}:{name}")
