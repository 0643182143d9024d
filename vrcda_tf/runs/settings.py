"""How a model is trained, and the schedules that follow from that."""

import dataclasses
import math
import os
from typing import Annotated, Any, Literal

from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import Count, Share, Size, Weight, between, check_types
from tfrecords_tools.text.vocabulary import TokenizerChoice

PHASES = ("xe", "scst")

# `best` is whichever phase's best weights score higher on validation.
Checkpoint = Literal["best", "xe", "scst", "latest"]
Precision = Literal["float32", "bfloat16"]
NamesFile = Annotated[str | None, "A text file of more names that the model may write, one on each line."]


@dataclasses.dataclass(frozen=True)
class Training:
    xe_epochs: Annotated[Count, "Epochs of cross-entropy training."] = 10
    scst_epochs: Annotated[Count, "Epochs of SCST, from the best cross-entropy weights."] = 3
    patience: Annotated[Count, "End a phase after this many epochs with no better CIDEr. 0 never does."] = 0
    batch_size: Annotated[Size, "Images in an update, over all devices."] = 16
    captions_per_image: Annotated[
        Size,
        "Captions of each image in an update. If most images have fewer and neither this nor --batch_size is "
        "given, a new run chooses both, and covers all captions in each epoch.",
    ] = 5
    seed: Annotated[Count, "Seed of the weights, the data's order, dropout and sampling."] = 0
    init_from: Annotated[str | None, "Fine-tune the best weights of this run folder, or of shipped."] = None

    tokenizer: Annotated[
        TokenizerChoice | None,
        "By default sentencepiece, which writes captions as they were typed. The others drop case and "
        "punctuation, as benchmarks do. words is ptb, or characters for an unspaced script.",
    ] = None
    min_count: Annotated[
        Size | None,
        "A word seen less often is spelt in pieces, or is unknown. By default 1, 2 or 5, by size.",
    ] = None
    all_names: Annotated[
        bool, "Let a model that copies names write all of the lexicon's, not only those of its captions."
    ] = False

    optimizer: Annotated[Literal["adam", "sgd"], "The update rule."] = "adam"
    learning_rate: Annotated[Weight, "Peak learning rate of cross-entropy training."] = 2e-3
    scst_learning_rate: Annotated[Weight, "Peak learning rate of SCST."] = 2e-4
    schedule: Annotated[Literal["cosine", "step", "constant"], "Learning rate decay in each phase."] = (
        "cosine"
    )
    warmup: Annotated[Share, "Fraction of each phase over which the learning rate rises from 0."] = 0.03
    decay_after: Annotated[Count, "With the step schedule: epochs before the first decay."] = 10
    decay_every: Annotated[Size, "With the step schedule: epochs between decays."] = 3
    decay_rate: Annotated[Share, "With the step schedule: the factor of each decay."] = 0.8
    momentum: Annotated[float, between(0, 0.999), "Adam's β1, or SGD's momentum."] = 0.9
    weight_decay: Annotated[Weight, "Decoupled weight decay of the matrices, as in AdamW."] = 0.05
    l2: Annotated[Weight, "λ of a penalty λ ‖θ‖² in the loss."] = 0.0
    clip_norm: Annotated[
        float, between(0, 10**9), "Clip the gradient to this global norm. 0 never clips."
    ] = 5.0

    label_smoothing: Annotated[
        Share | None,
        "Probability that the targets spread over all words. By default 0.1, and less for long captions.",
    ] = None
    draft_loss: Annotated[Weight, "Weight of the first pass's own cross-entropy, beside the mixture's."] = 0.3
    scheduled_sampling: Annotated[Share, "Final probability of feeding the model its own word."] = 0.0
    baseline: Annotated[
        Literal["mean", "greedy"],
        "SCST's baseline: the mean reward of the other samples, or the greedy caption's.",
    ] = "mean"
    scst_temperature: Annotated[
        float, between(0.05, 10), "The softmax temperature at which SCST samples."
    ] = 0.5

    all_captions: Annotated[
        bool, "Cover every caption in each cross-entropy epoch, not just --captions_per_image of each image."
    ] = False
    scst_samples: Annotated[
        Size | None, "SCST's samples of each image. By default, --captions_per_image."
    ] = None
    scst_batch_size: Annotated[Size | None, "Images in an SCST update. By default, --batch_size."] = None
    scst_min_captions: Annotated[Size, "SCST trains only on images with at least this many captions."] = 1
    coverage_loss: Annotated[
        Weight, "λ of the penalty λ Σ_i (1 − Σ_t α_ti)², which spreads attention over the regions."
    ] = 0.0
    reward: Annotated[str, "SCST's reward: cider, or one that a --plugin registers."] = "cider"
    bleu_weight: Annotated[Weight, "Weight of sentence BLEU-4, added to the reward."] = 0.0
    repeat_penalty: Annotated[Weight, "Taken off the reward for each repeat of a content word."] = 0.0
    precision_penalty: Annotated[
        Weight, "Taken off the reward for each content word that none of the image's references has."
    ] = 0.0
    word_vectors: Annotated[
        str | None, "A GloVe or word2vec text file that a new run's word embeddings start from."
    ] = None

    tune_encoder: Annotated[
        Count, "Train this many of the encoder's last blocks too. The data needs `prepare --store_pixels`."
    ] = 0
    encoder_learning_rate: Annotated[Weight, "Peak learning rate of those blocks, in both phases."] = 1e-4
    augment: Annotated[bool, "With a fine-tuned encoder: crop and relight each training photo at random."] = (
        True
    )
    mirror: Annotated[bool, "With --augment: also mirror half of the photos."] = False
    min_epoch_updates: Annotated[
        int,
        between(0, 100000),
        "A cross-entropy epoch passes over small data as often as it takes to make this many updates.",
    ] = 0

    def __post_init__(self) -> None:
        check_types(self)
        require(
            not (self.scst_epochs and self.baseline == "mean" and self.samples == 1),
            "--baseline=mean needs other samples. Raise --scst_samples, or give --baseline=greedy.",
        )

    @property
    def samples(self) -> int:
        """How many captions SCST samples for each image."""
        return self.scst_samples or self.captions_per_image

    def smoothing(self, tokens: int) -> float:
        """The label smoothing for captions of up to so many tokens.

        Smoothing takes probability from every token, until beam search prefers a short wrong caption to a
        long right one. So by default no caption gets more of it in all than one of 20 tokens.
        """
        return 0.1 * min(1, 20 / tokens) if self.label_smoothing is None else self.label_smoothing

    def without_paths(self) -> dict[str, Any]:
        """The settings for a file that is handed on, with only the last part of each path."""
        paths = {name: getattr(self, name) for name in ("init_from", "word_vectors")}
        names = {name: os.path.basename(os.path.normpath(path)) for name, path in paths.items() if path}
        return dataclasses.asdict(self) | names

    def images_per_update(self, phase: str) -> int:
        return self.batch_size if phase == "xe" else self.scst_batch_size or self.batch_size

    def epochs(self, phase: str) -> int:
        return self.xe_epochs if phase == "xe" else self.scst_epochs

    def rate(self, phase: str, step: int, steps_per_epoch: int) -> float:
        """The learning rate at a step, counted from 0 in each phase."""
        peak = self.learning_rate if phase == "xe" else self.scst_learning_rate
        return self._scheduled(peak, phase, step, steps_per_epoch)

    def encoder_rate(self, phase: str, step: int, steps_per_epoch: int) -> float:
        """The same for the encoder's blocks."""
        return self._scheduled(self.encoder_learning_rate, phase, step, steps_per_epoch)

    def _scheduled(self, peak: float, phase: str, step: int, steps_per_epoch: int) -> float:
        steps = self.epochs(phase) * steps_per_epoch
        decays = (step // steps_per_epoch - self.decay_after) // self.decay_every + 1
        fall = {
            "cosine": (1 + math.cos(math.pi * step / steps)) / 2,
            "step": self.decay_rate ** max(decays, 0),
            "constant": 1.0,
        }[self.schedule]
        rise = min(1, (step + 1) / max(self.warmup * steps, 1))
        return peak * rise * fall


@dataclasses.dataclass(frozen=True)
class Hardware:
    """Where and how the steps run. These settings may change each time that a run resumes."""

    strategy: Annotated[
        Literal["auto", "mirrored", "multi_worker", "tpu"],
        "auto takes a TPU if --tpu is given, the workers of TF_CONFIG if it is set, and else all GPUs.",
    ] = "auto"
    tpu: Annotated[str | None, "The TPU's name. On a TPU VM, local."] = None
    precision: Annotated[
        Literal["auto", "float32", "bfloat16"], "The compute dtype. auto is bfloat16 on a TPU or a newer GPU."
    ] = "auto"
    xla: Annotated[bool, "Compile the steps with XLA. --noxla starts sooner, and runs slower."] = True
    accumulate: Annotated[Size, "Accumulate gradients over this many passes, to save memory."] = 1
    steps_per_call: Annotated[
        Size | None, "Updates in each call from the host. By default 1 on a CPU, and 20 on a GPU or TPU."
    ] = None
    checkpoint_minutes: Annotated[
        float, between(0, 10**9), "Minutes between checkpoints. Each epoch also ends with one."
    ] = 5.0
    checkpoint_steps: Annotated[
        int | None, between(1, 10**9), "Updates between checkpoints, in place of minutes."
    ] = None
    deterministic: Annotated[
        bool, "Use only deterministic GPU kernels, so that a run repeats bit for bit. It is slower."
    ] = False

    def __post_init__(self) -> None:
        check_types(self)
        require(self.tpu or self.strategy != "tpu", "--strategy=tpu needs --tpu=NAME, or --tpu=local.")
        require(not self.tpu or self.strategy in ("auto", "tpu"), "--tpu needs --strategy=tpu.")
