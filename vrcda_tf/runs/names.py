"""Which lexicon a run or an export copies names from."""

from tfrecords_tools.encoders import siglip_head
from tfrecords_tools.io.errors import require
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.naming.lexicon import Lexicon
from vrcda_tf.naming.name_list import read_names
from vrcda_tf.naming.retrieval import Retriever


def retriever(
    folder: str, config: ModelConfig, names: str | None = None, head: siglip_head.Arrays | None = None
) -> Retriever | None:
    """The retriever of the lexicon in a folder and the names in a user's file, if the model copies names."""
    require(
        config.copy_names or names is None,
        "--names needs a model that has learnt to copy names, and this one has not. On data from the "
        "siglip_base encoder, `vrcda train --init_from=RUN` teaches it to. Or leave out --names.",
    )
    if not config.copy_names:
        return None
    lexicon = Lexicon.read(folder)
    return Retriever(lexicon if names is None else lexicon.with_own_names(read_names(names)), head)
