"""The settings that make a model what it is."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from tfrecords_tools.io.errors import check_range, require

# Each model's visual attention and language cell, in vrcda_tf.layers, and whether it has a context pass.
MODELS = {
    "updown": ("visual:VisualAttention", "lstm:LSTMCell", False),
    "vrcda_pa": ("relevance:RelevanceAttention", "lstm:LSTMCell", False),
    "vrcda_gc": ("visual:VisualAttention", "lstm:LSTMCell", True),
    "vrcda": ("relevance:RelevanceAttention", "lstm:LSTMCell", True),
    "onlstm": ("visual:VisualAttention", "onlstm:ONLSTMCell", False),
    "vrcda_onlstm": ("relevance:RelevanceAttention", "onlstm:ONLSTMCell", True),
}


# These settings give the weights their meaning, so a run that starts from another keeps them.
ARCHITECTURE = ("model", "width", "chunk", "normalize", "beta")


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    model: Annotated[str, f"One of {', '.join(MODELS)}."] = "vrcda"
    width: Annotated[int, "Width of the embeddings, the attention and the LSTMs."] = 256
    chunk: Annotated[int, "Units in each level of an ON-LSTM."] = 8
    max_words: Annotated[int, "The most words of a caption that are learnt, drafted and written."] = 20
    mu: Annotated[float, "Weight of the context pass in the mixture of the two passes."] = 0.6
    normalize: Annotated[bool, "Layer-normalise each region's features."] = True
    dropout: Annotated[float, "Dropout on the regions and the words."] = 0.3
    output_dropout: Annotated[float, "Dropout before the logits."] = 0.5
    draft_dropout: Annotated[float, "Share of the draft's words that training hides."] = 0.1
    beta: Annotated[
        Literal["softmax", "sigmoid"], "Relevance attention's gate: a share beside the regions', or its own."
    ] = "softmax"

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "ModelConfig":
        """The settings in a run folder or an export. A run from before --beta has the softmax gate."""
        return cls(**{"beta": "softmax", **stored})

    def __post_init__(self) -> None:
        require(self.model in MODELS, f"No model is named {self.model!r}. Choose from {', '.join(MODELS)}.")
        check_range(self, "width chunk", 1, 8192)
        check_range(self, "max_words", 1, 256)
        check_range(self, "mu", 0, 1000)
        check_range(self, "dropout output_dropout draft_dropout", 0, 0.99)
