"""The settings that make a model what it is, and the names of the built-in models."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import Weight, between, check_types
from vrcda_tf.models import plugins

# The cells of the Up-Down family, in vrcda_tf.layers.
ATTENTIONS = {"additive": "visual:VisualAttention", "relevance": "relevance:RelevanceAttention"}
LANGUAGE_CELLS = {"lstm": "lstm:LSTMCell", "onlstm": "onlstm:ONLSTMCell"}

# A member of the Up-Down family is its attention, its language cell, and whether it has a context pass.
# Any other model is a class in vrcda_tf.models.
MODELS: dict[str, tuple[str, str, bool] | str] = {
    "updown": (ATTENTIONS["additive"], LANGUAGE_CELLS["lstm"], False),
    "vrcda_pa": (ATTENTIONS["relevance"], LANGUAGE_CELLS["lstm"], False),
    "vrcda_gc": (ATTENTIONS["additive"], LANGUAGE_CELLS["lstm"], True),
    "vrcda": (ATTENTIONS["relevance"], LANGUAGE_CELLS["lstm"], True),
    "onlstm": (ATTENTIONS["additive"], LANGUAGE_CELLS["onlstm"], False),
    "vrcda_onlstm": (ATTENTIONS["relevance"], LANGUAGE_CELLS["onlstm"], True),
    "soft_attention": "soft_attention:SoftAttentionCaptioner",
    "transformer": "transformer:TransformerCaptioner",
}

plugins.reserve("attention", ATTENTIONS)
plugins.reserve("language_cell", LANGUAGE_CELLS)
plugins.reserve("model", MODELS)

# These settings give the weights their meaning, so a run that starts from another keeps them.
ARCHITECTURE = (
    *("model", "width", "chunk", "normalize", "beta", "attention", "language_cell", "tie_embeddings"),
    *("depth", "encoder_depth", "heads"),
)
_Rate = Annotated[float, between(0, 0.99)]
COPIED_NAMES = 10
_DEFAULT_STEPS = 20  # Of a model that is built by hand, with no length given.


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    model: Annotated[str, f"One of {', '.join(MODELS)}, or a model that a --plugin registers."] = "vrcda"
    width: Annotated[
        int, between(1, 8192), "Width of the word embeddings, the attention and the hidden states."
    ] = 256
    chunk: Annotated[int, between(1, 8192), "Units in each level of an ON-LSTM."] = 8
    max_words: Annotated[
        int | None, between(1, 256), "Cut captions at this many words. By default, none is cut."
    ] = None
    mu: Annotated[Weight, "Weight of the context pass in the mixture of the two passes."] = 0.6
    normalize: Annotated[bool, "Layer-normalise each region's features."] = True
    dropout: Annotated[_Rate, "Dropout on the regions and the word embeddings."] = 0.3
    output_dropout: Annotated[_Rate, "Dropout before the logits."] = 0.5
    draft_dropout: Annotated[_Rate, "Share of the draft's words that training hides."] = 0.1
    beta: Annotated[
        Literal["softmax", "sigmoid", "shared"],
        "The sentinel gate of relevance attention. shared: β competes with the regions in a softmax, scored "
        "by the same weights. softmax: scored by weights of its own, and tends to shut. sigmoid: β = σ(b).",
    ] = "shared"
    attention: Annotated[
        str | None, "Replaces an Up-Down model's visual attention: additive, relevance, or a --plugin's."
    ] = None
    language_cell: Annotated[
        str | None, "Replaces an Up-Down model's second LSTM: lstm, onlstm, or a --plugin's."
    ] = None
    tie_embeddings: Annotated[bool, "Use the word embeddings as the weights of the output layer too."] = False
    repeat_gate: Annotated[
        bool, "Give an Up-Down model a learnt gate on the words that its caption holds already."
    ] = False
    depth: Annotated[int, between(1, 64), "Decoder layers of the Transformer."] = 3
    encoder_depth: Annotated[int, between(0, 64), "Encoder layers of the Transformer, over the regions."] = 0
    heads: Annotated[int, between(1, 256), "Attention heads of the Transformer."] = 8
    layer_dropout: Annotated[_Rate, "Dropout on each residual branch of the Transformer."] = 0.1
    copy_names: Annotated[
        int | None,
        between(0, 100),
        f"The decoder learns to copy from this many of SigLIP's best names. By default {COPIED_NAMES} for a "
        "built-in model on a frozen siglip_base, and otherwise 0.",
    ] = None
    styles: Annotated[
        tuple[str, ...],
        "The name of each data folder's style, for --style. The first is the default. Folders of one name "
        "share a style. By default, each has its own, under the folder's name.",
    ] = ()
    max_tokens: Annotated[
        int | None,
        between(1, 100_000),
        "Cut captions at this many tokens, which sets the time of a step. By default, the longest fits.",
    ] = None

    @property
    def steps(self) -> int:
        """T: how many tokens the model may write."""
        return self.max_tokens or self.max_words or _DEFAULT_STEPS

    @property
    def style_names(self) -> list[str]:
        return [*dict.fromkeys(self.styles)]

    def style_number(self, name: str | None) -> int:
        """The number of a style. None is the first."""
        choice = (
            f"Choose from {', '.join(self.style_names)}"
            if self.styles
            else "It has one, so leave out --style"
        )
        require(name is None or name in self.styles, f"The model has no style named {name!r}. {choice}.")
        return 0 if name is None else self.style_names.index(name)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "ModelConfig":
        """The settings in a run folder or an export, which may name parts of a plugin that is not loaded.

        Settings that do not name the gate are older than that choice, and mean softmax.
        """
        names = {name: stored[name] for name in ("model", "attention", "language_cell") if name in stored}
        others: dict[str, Any] = {"beta": "softmax", **stored}
        config = cls(**{key: value for key, value in others.items() if key not in names})
        for name, value in names.items():
            object.__setattr__(config, name, value)
        return config

    def __post_init__(self) -> None:
        check_types(self)
        plugins.require_known("model", self.model)
        for kind in ("attention", "language_cell"):
            if (name := getattr(self, kind)) is not None:
                plugins.require_known(kind, name)
        for flag in ("attention", "language_cell", "repeat_gate"):
            require(
                not (getattr(self, flag) and isinstance(MODELS.get(self.model), str)),
                f"--{flag} is for the Up-Down family, and {self.model} is not one of it. Leave it out.",
            )
        require(
            self.model != "transformer" or self.width % self.heads == 0,
            f"--width={self.width} must be a multiple of --heads={self.heads}.",
        )


def adds_context_pass(first: str, second: str) -> bool:
    """Whether the second model is the first with a context pass, as `vrcda` is to `vrcda_pa`."""
    cells = MODELS.get(first)
    return isinstance(cells, tuple) and not cells[2] and MODELS.get(second) == (*cells[:2], True)
