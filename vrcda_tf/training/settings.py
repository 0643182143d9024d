"""How a model is trained, and the schedules that follow from that."""

import dataclasses
import math
from typing import Annotated, Literal

from tfrecords_tools import text
from tfrecords_tools.errors import require
from vrcda_tf.config import check_range

PHASES = ("xe", "scst")


@dataclasses.dataclass(frozen=True)
class Training:
    xe_epochs: Annotated[int, "Epochs of cross-entropy training."] = 10
    scst_epochs: Annotated[int, "Epochs of SCST, from the best cross-entropy weights."] = 3
    patience: Annotated[int, "End a phase after this many epochs with no better CIDEr. 0 never does."] = 0
    batch_size: Annotated[int, "Images in an update, over all devices."] = 16
    captions_per_image: Annotated[int, "Captions of each image in an update: references, or samples."] = 5
    seed: Annotated[int, "Seed of the weights, the data's order, dropout and sampling."] = 0
    init_from: Annotated[str | None, "A run folder whose best weights to start from, or shipped."] = None

    tokenizer: Annotated[text.Tokenizer | None, "How to split words. By default, told from the text."] = None
    min_count: Annotated[int | None, "Words seen less often are unknown. By default 1, 2 or 5, by size."] = (
        None
    )

    optimizer: Annotated[Literal["adam", "sgd"], "The update rule."] = "adam"
    learning_rate: Annotated[float, "The highest rate of cross-entropy training."] = 2e-3
    scst_learning_rate: Annotated[float, "The highest rate of SCST."] = 2e-4
    schedule: Annotated[Literal["cosine", "step", "constant"], "How the rate falls in each phase."] = "cosine"
    warmup: Annotated[float, "Share of each phase over which the rate rises from 0."] = 0.03
    decay_after: Annotated[int, "With the step schedule: epochs before the first decay."] = 10
    decay_every: Annotated[int, "With the step schedule: epochs between decays."] = 3
    decay_rate: Annotated[float, "With the step schedule: the factor of each decay."] = 0.8
    momentum: Annotated[float, "Adam's β1, or SGD's momentum."] = 0.9
    weight_decay: Annotated[float, "Decay of the matrices apart from their gradient, as in AdamW."] = 0.05
    l2: Annotated[float, "λ of a penalty λ ‖θ‖² in the loss."] = 0.0
    clip_norm: Annotated[float, "The largest norm of the whole gradient. 0 never clips."] = 5.0

    label_smoothing: Annotated[float, "Probability that the targets spread over all words."] = 0.1
    draft_loss: Annotated[float, "Weight of the first pass's own cross-entropy, beside the mixture's."] = 0.3
    scheduled_sampling: Annotated[float, "Chance of reading the model's own word, reached at the end."] = 0.0
    baseline: Annotated[Literal["mean", "greedy"], "SCST's: the other samples' mean reward, or greedy's."] = (
        "mean"
    )
    scst_temperature: Annotated[float, "SCST samples from p ** (1 / this), and learns through that."] = 0.5

    def __post_init__(self) -> None:
        check_range(self, "xe_epochs scst_epochs patience seed decay_after clip_norm", 0)
        check_range(self, "batch_size captions_per_image min_count decay_every", 1, 100_000)
        check_range(self, "learning_rate scst_learning_rate weight_decay l2 draft_loss", 0, 1000)
        check_range(self, "warmup decay_rate label_smoothing scheduled_sampling", 0, 1)
        check_range(self, "momentum", 0, 0.999)
        check_range(self, "scst_temperature", 0.05, 10)
        require(
            not (self.scst_epochs and self.baseline == "mean" and self.captions_per_image == 1),
            "--baseline=mean needs other samples. Raise --captions_per_image, or give --baseline=greedy.",
        )

    def epochs(self, phase: str) -> int:
        return self.xe_epochs if phase == "xe" else self.scst_epochs

    def rate(self, phase: str, step: int, steps_per_epoch: int) -> float:
        """The learning rate at a step, counted from 0 in each phase."""
        steps = self.epochs(phase) * steps_per_epoch
        decays = (step // steps_per_epoch - self.decay_after) // self.decay_every + 1
        fall = {
            "cosine": (1 + math.cos(math.pi * step / steps)) / 2,
            "step": self.decay_rate ** max(decays, 0),
            "constant": 1.0,
        }[self.schedule]
        rise = min(1, (step + 1) / max(self.warmup * steps, 1))
        return (self.learning_rate if phase == "xe" else self.scst_learning_rate) * rise * fall
