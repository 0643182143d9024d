"""The training step: gradients on each replica, their sum, and one update."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from tfrecords_tools.records.pipeline import Batch, PixelBatch
from vrcda_tf.layers.randomness import RandomKey
from vrcda_tf.training.devices import Devices
from vrcda_tf.training.objectives import Objective, Totals
from vrcda_tf.training.optimizer import Optimizer
from vrcda_tf.training.tuning import Tuning

Gradients = dict[str, tf.Tensor]

_REGIONS = "input/regions"  # The key of the gradient by the decoder's input.


class Scheduled(NamedTuple):
    """What changes from one step to the next. In the graph, each is a tensor."""

    number: Any
    rate: Any
    done: Any  # The share of the phase that is behind it.
    encoder_rate: Any = 0.0


class Steps:
    """`key` and the step's number fix all randomness, which differs between replicas."""

    def __init__(
        self,
        objective: Objective,
        optimizer: Optimizer,
        devices: Devices,
        key: str,
        tuning: Tuning | None = None,
    ) -> None:
        self._objective, self._key, self._tuning = objective, key, tuning
        tuned = tuning.variables if tuning else {}
        self._weights = {name: x for name, x in optimizer.trainable.items() if name not in tuned}
        self._encoder_weights = {name: x for name, x in optimizer.trainable.items() if name in tuned}
        self._strategy, self._passes = devices.strategy, devices.hardware.accumulate
        self.most_steps = devices.steps_per_call
        self.gradients = devices.compile(self._gradients)
        self._apply = devices.compile(optimizer.apply)
        self._run = tf.function(self._loop, autograph=False)

    def __call__(self, batches: Iterator[Batch], schedule: list[Scheduled], stop: bool) -> Totals:
        """Takes each step of the schedule. Totals are summed.

        `skipped` counts the steps with non-finite gradients. `stop` is above 0 if any worker wishes to.
        """
        count, room = len(schedule), self.most_steps
        columns = zip(*schedule, *[schedule[-1]] * (room - count), strict=True)
        return self._run(batches, tf.constant(count), *map(tf.constant, columns), tf.constant(float(stop)))

    def _loop(self, batches: Iterator[Batch], count: tf.Tensor, *plan: tf.Tensor) -> Totals:
        *schedule, stop = plan

        def step(i: tf.Tensor) -> Totals:
            totals = self._strategy.run(
                self._step, (next(batches), Scheduled(*(column[i] for column in schedule)), stop)
            )
            return self._strategy.experimental_local_results(totals)[0]

        return _sum(step, count if self.most_steps > 1 else 1)

    def _step(self, batch: Batch | PixelBatch, now: Scheduled, stop: tf.Tensor) -> Totals:
        replica, passes = tf.distribute.get_replica_context(), self._passes
        first = (now.number * replica.num_replicas_in_sync + replica.replica_id_in_sync_group) * passes
        parts = [tf.reshape(x, [passes, x.shape[0] // passes, *x.shape[1:]]) for x in batch]

        def one_pass(i: tf.Tensor) -> tuple[Gradients, Totals]:
            share = [x[i] for x in parts]
            if self._tuning:
                return self._through_encoder(self._tuning, PixelBatch(*share), first + i, now.done)
            return self.gradients(Batch(*share), first + i, now.done)

        gradients, totals = _sum(one_pass, passes)
        gradients, totals = replica.all_reduce("sum", (gradients, totals | {"stop": tf.identity(stop)}))
        finite = self._apply(gradients, totals["captions"], now.rate, now.encoder_rate)
        counted = {name: tf.where(finite, total, 0.0) for name, total in totals.items()}
        return counted | {"stop": totals["stop"], "skipped": 1 - tf.cast(finite, tf.float32)}

    def _through_encoder(
        self, tuning: Tuning, batch: PixelBatch, counter: tf.Tensor, done: tf.Tensor
    ) -> tuple[Gradients, Totals]:
        """Encodes the photos, and carries the decoder's gradient by their regions back to the encoder."""
        with tf.GradientTape() as tape:
            regions = tuning.regions(batch.pixels)
        gradients, totals = self.gradients(Batch(regions, *batch[1:]), counter, done)
        by_regions = gradients.pop(_REGIONS)
        if self._encoder_weights:
            gradients |= tape.gradient(
                regions, self._encoder_weights, by_regions, unconnected_gradients="zero"
            )
        return tf.nest.map_structure(tf.convert_to_tensor, gradients), totals

    def _gradients(self, batch: Batch, counter: tf.Tensor, done: tf.Tensor) -> tuple[Gradients, Totals]:
        sources = self._weights | ({_REGIONS: batch.regions} if self._tuning else {})
        with tf.GradientTape() as tape:
            if self._tuning:
                tape.watch(batch.regions)
            loss, totals = self._objective(batch, RandomKey(self._key, counter), done)
        gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
        return {name: tf.convert_to_tensor(gradient) for name, gradient in gradients.items()}, totals


def _sum(term: Any, count: tf.Tensor | int) -> Any:
    """term(0) + … + term(count − 1), for terms that are nests of tensors."""
    first = term(tf.constant(0))
    if isinstance(count, int) and count == 1:
        return first

    def add(i: tf.Tensor, total: Any) -> tuple[tf.Tensor, Any]:
        return i + 1, tf.nest.map_structure(tf.add, total, term(i))

    return tf.while_loop(lambda i, _: i < count, add, (tf.constant(1), first), parallel_iterations=1)[1]
