"""Times the product's own steps at the paper's size.

  python -m experiments.benchmark [--precision=float32|bfloat16] [--json]

Width 1024, 9,488 words, 36 regions of 2048 features, 20 images with 5 captions of about 10.5 words each,
dropout 0.5 and Adam. SCST has the greedy baseline and a table of 3 million n-grams. No caption ends early.
"""

import argparse
import json
import resource
import statistics
import time
from collections.abc import Callable
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from tfrecords_tools.devices import reuse_cpu_memory
from tfrecords_tools.records.pipeline import Batch
from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.layers import recurrence
from vrcda_tf.models import loops
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import weights
from vrcda_tf.runs.settings import Training
from vrcda_tf.training.devices import Devices, Hardware
from vrcda_tf.training.objectives import CrossEntropy, Objective, SelfCritical
from vrcda_tf.training.optimizer import Optimizer
from vrcda_tf.training.reward import Reward
from vrcda_tf.training.steps import Scheduled, Steps

IMAGES, CAPTIONS, REGIONS, CHANNELS = 20, 5, 36, 2048
VOCABULARY, MAX_WORDS, BEAM, NGRAMS = 9488, 16, 3, 3_000_000
WORKLOADS = ("beam_20_images", "beam_1_image", "scst_step", "xe_step")
TRAINING = Training(baseline="greedy", scst_temperature=1.0, label_smoothing=0.0, weight_decay=0.0)

Work = Callable[[], object]


def make_batch() -> Batch:
    random = np.random.default_rng(0)
    lengths = random.normal(10.5, 2.4, (IMAGES, CAPTIONS, 1)).round().clip(7, MAX_WORDS)
    places = np.arange(MAX_WORDS + 1)
    words = np.where(places < lengths, random.integers(2, VOCABULARY, (IMAGES, CAPTIONS, len(places))), END)
    regions = random.random((IMAGES, REGIONS, CHANNELS)).astype(np.float16)
    mask = np.ones((IMAGES, REGIONS), bool)
    style = np.zeros(len(regions), np.int32)
    return Batch(*map(tf.constant, (regions, mask, words.astype(np.int32), places <= lengths, style)))


def make_reward() -> Reward:
    random = np.random.default_rng(0)
    keys = np.sort(random.integers(-(2**63), 2**63 - 1, NGRAMS))
    return Reward(keys, random.integers(2, 100, NGRAMS), images=113_287)


def make_model(name: str, width: int, policy: str) -> Captioner:
    keras.utils.set_random_seed(0)
    config = ModelConfig(name, width, max_words=MAX_WORDS, dropout=0.5, output_dropout=0.5)
    model = Captioner(config, VOCABULARY, CHANNELS, dtype=policy)
    for logits in model.output_layers:
        logits.bias.assign(np.where(np.arange(VOCABULARY) == END, -30.0, 0.0))  # So that no caption ends.
    return model


def make_objective(workload: str, model: Captioner) -> Objective:
    return (
        CrossEntropy(model, TRAINING)
        if workload == "xe_step"
        else SelfCritical(model, TRAINING, make_reward())
    )


def make_work(workload: str, name: str, width: int, precision: str) -> tuple[Work, Captioner]:
    batch = make_batch()
    if workload.startswith("beam"):
        model = make_model(name, width, precision)
        vocabulary = Vocabulary(tuple(map(str, range(VOCABULARY))))
        model.optimize_for_inference()
        predictor = Predictor([model], vocabulary, Decoding(beam_size=BEAM))
        images = int(workload.split("_")[1])
        return lambda: predictor.captions(batch.regions[:images], batch.mask[:images]), model
    devices = Devices(Hardware(precision="bfloat16" if precision == "bfloat16" else "float32"))
    model = make_model(name, width, devices.policy)
    steps = Steps(
        make_objective(workload, model), Optimizer(weights.named(model), TRAINING), devices, "benchmark"
    )
    batches = iter(tf.data.Dataset.from_tensors(batch).repeat())
    return lambda: steps(batches, [Scheduled(0, 5e-4, 0.0)], stop=False), model


def measure(work: Work, repeats: int) -> tuple[float, float]:
    """The median seconds of a call, and what the first call took beyond that to trace and compile."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        tf.nest.map_structure(np.asarray, work())
        times.append(time.perf_counter() - start)
    median = statistics.median(times[1:])
    return median, max(times[0] - median, 0)


def matmul_peak(precision: str) -> float:
    """Floating-point operations a second on large square matrices."""
    x = tf.ones([2048, 2048], precision)
    return max(2 * 2048**3 / measure(lambda: x @ x, 3)[0] for _ in range(2))


def useful_operations(workload: str, model: Captioner) -> float:
    """Two for each use of a matrix entry, on real words only. A backward pass costs two forward ones."""
    sizes = {name: int(np.prod(w.shape)) for name, w in weights.named(model).items() if "kernel" in name}
    regions = REGIONS * (sizes.pop("project/kernel") + sizes.pop("updown/look/attend/key/kernel"))
    word = sum(size for name, size in sizes.items() if "mean" not in name and "attend/key" not in name)
    if workload.startswith("beam"):
        word -= 4 * model.config.width**2  # The word's share of the first LSTM is looked up.
    second = sum(size for name, size in sizes.items() if name.startswith(("context", "logits2")))
    draft = MAX_WORDS * (word - second) if second else 0
    per_image = {
        "xe_step": 3 * (regions + word * make_batch().caption_mask.numpy().sum() / IMAGES) + draft,
        "scst_step": 4 * regions + word * MAX_WORDS * (3 * CAPTIONS + 1) + draft,
    }.get(workload, regions + word * MAX_WORDS * BEAM + draft)
    return 2 * per_image * (1 if workload == "beam_1_image" else IMAGES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--json", action="store_true", help="only updown's median seconds, as one line")
    parser.add_argument("--models", nargs="+", default=["updown", "vrcda", "onlstm"])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--loop", choices=["fast", "plain"], default="fast", help="of training")
    args = parser.parse_args()

    reuse_cpu_memory()  # As `vrcda train` does.
    if args.loop == "plain":
        mock.patch.object(recurrence, "scan", lambda *arguments: loops.scan(*arguments[:-1])).start()
    if args.json:
        works = ((w, make_work(w, "updown", args.width, args.precision)[0]) for w in args.workloads)
        print(json.dumps({name: round(measure(work, args.repeats)[0], 4) for name, work in works}))
        return
    peak = matmul_peak(args.precision)
    print(f"Matmul peak: {peak / 1e9:.0f} GFLOP/s")
    print(f"{'model':8}{'workload':16}{'seconds':>8}{'compile':>9}{'of peak':>9}{'GB so far':>11}")
    for name in args.models:
        for workload in args.workloads:
            work, model = make_work(workload, name, args.width, args.precision)
            seconds, compiling = measure(work, args.repeats)
            share = useful_operations(workload, model) / seconds / peak
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(
                f"{name:8}{workload:16}{seconds:8.3f}{compiling:9.1f}{share:9.0%}{memory:11.1f}", flush=True
            )
    reward, batch = tf.function(make_reward(), jit_compile=True), make_batch()
    captions = [tf.concat([x, x[:, :1]], 1)[..., :MAX_WORDS] for x in batch[2:]]  # The samples, and greedy's.
    print(f"Reward alone: {measure(lambda: reward(*captions, *batch[2:]), args.repeats)[0]:.4f} s")


if __name__ == "__main__":
    main()
