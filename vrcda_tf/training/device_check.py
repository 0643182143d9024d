"""Trains a small model on made-up data, once on the devices that are found and once on the CPU."""

import dataclasses
import time

import keras
import numpy as np
import tensorflow as tf

from tfrecords_tools.records.pipeline import Batch
from tfrecords_tools.text.vocabulary import END
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import weights
from vrcda_tf.runs.settings import PHASES, Hardware, Training
from vrcda_tf.training.devices import Devices
from vrcda_tf.training.objectives import CrossEntropy, Objective, SelfCritical
from vrcda_tf.training.optimizer import Optimizer
from vrcda_tf.training.progress import means
from vrcda_tf.training.reward import Reward
from vrcda_tf.training.steps import Scheduled, Steps

STEPS, IMAGES, WORDS, TOKENS, CHANNELS = 20, 32, 8, 32, 64
# SCST's samples differ between devices, so its mean reward agrees less closely than the cross-entropy does.
MEASURES = {"xe": ("loss", 0.03), "scst": ("reward", 0.2)}
_CONFIG = ModelConfig(width=64, max_words=WORDS, dropout=0, output_dropout=0, draft_dropout=0)
_RATES = {"xe": 1e-2, "scst": 1e-4}


@dataclasses.dataclass(frozen=True)
class Phase:
    value: float  # The mean of its measure over all steps.
    steps_per_second: float


def run(hardware: Hardware) -> tuple[Devices, dict[str, Phase], dict[str, Phase]]:
    """The devices that were found, each phase's result on them, and its result on the CPU in float32."""
    devices = Devices(hardware)
    found = _train(devices)
    with tf.device("CPU"):
        plain = Hardware(precision="float32", xla=hardware.xla and not hardware.tpu, steps_per_call=1)
        return devices, found, _train(Devices(plain, tf.distribute.get_strategy()))


def agrees(phase: str, found: Phase, on_cpu: Phase) -> bool:
    return abs(found.value - on_cpu.value) <= MEASURES[phase][1] * abs(on_cpu.value)


def _train(devices: Devices) -> dict[str, Phase]:
    batch, settings, results = _batch(), Training(), {}
    examples = tf.data.Dataset.from_tensor_slices(batch).repeat().batch(IMAGES, drop_remainder=True)
    batches = iter(devices.strategy.experimental_distribute_dataset(examples))
    with devices.strategy.scope():
        keras.utils.set_random_seed(0)
        model = Captioner(_CONFIG, TOKENS, CHANNELS, dtype=devices.policy)
        reward = Reward.of(tf.RaggedTensor.from_tensor(batch.captions, ragged_rank=2))
        objectives: dict[str, Objective] = {
            "xe": CrossEntropy(model, settings),
            "scst": SelfCritical(model, settings, reward),
        }
        optimizers = {phase: Optimizer(weights.named(model), settings) for phase in PHASES}
    for phase in PHASES:
        steps, values, times = Steps(objectives[phase], optimizers[phase], devices, phase), [], []
        for number in range(STEPS):
            totals = steps(batches, [Scheduled(number, _RATES[phase], 0.0)], stop=False)
            values.append(means({name: float(x) for name, x in totals.items()})[MEASURES[phase][0]])
            times.append(time.perf_counter())
        results[phase] = Phase(float(np.mean(values)), (STEPS - 1) / (times[-1] - times[0]))
    return results


def _batch() -> Batch:
    """Four kinds of image, each with a caption of its own."""
    random, kinds = np.random.default_rng(0), np.arange(IMAGES) % 4
    regions = random.normal(size=(4, 9, CHANNELS)).astype(np.float16)[kinds]
    words = np.pad(random.integers(2, TOKENS, (4, 1, WORDS)), [(0, 0), (0, 0), (0, 1)], constant_values=END)
    captions = words[kinds].repeat(5, 1).astype(np.int32)
    mask, style = np.ones(regions.shape[:2], bool), np.zeros(IMAGES, np.int32)
    return Batch(*map(tf.constant, (regions, mask, captions, captions >= 0, style)))
