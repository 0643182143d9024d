"""The fast training loop of the built-in recurrent cells. It is not for other cells.

TensorFlow's own gradient of a loop keeps every intermediate, and adds a whole kernel's gradient at each step.
`scan` keeps only each step's state and `product`s, and going backward works the rest out again. A kernel's
gradient, Σ_t x_tᵀ dy_t, is then one matmul over all steps. The results are those of a plain Python loop.

Since the backward pass replays each step, a step must be a pure function of its arguments and weights. One
that holds a Keras `Dropout` would draw another mask there. `models.loops.scan` has no such condition.
"""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

Apply = Callable[[tf.Tensor, Any], tf.Tensor]
Step = Callable[[Any, Any, tf.Tensor], tuple[Any, Any]]  # (memory, state, t) to (state, outputs)

_pass: contextvars.ContextVar["_Forward | _Backward | None"] = contextvars.ContextVar("pass", default=None)


def product(apply: Apply, rows: tf.Tensor, weight: Any) -> tf.Tensor:
    """`apply(rows, weight)`, for a large weight that maps each row linearly, or looks each id up."""
    current = _pass.get()
    return current.product(apply, rows, weight) if current else apply(rows, weight)


def decide(choose: Callable[[], tf.Tensor]) -> tf.Tensor:
    """`choose()`, for a choice with no gradient that the backward pass must not make again."""
    current = _pass.get()
    return current.decide(choose) if current else choose()


def scan(step: Step, memory: Any, state: Any, steps: int, live: Callable[[Any, tf.Tensor], tf.Tensor]) -> Any:
    """The outputs [steps, B, S] of `step`, until `live(state, t)` [B, S] holds nowhere, and then zeros.

    Shapes are static. Gradients reach the variables, `memory` and `state`, but not what `step` closes over.
    """
    zero = tf.constant(0)
    # A trial step finds the shapes and the weights. Its results are not used.
    with tf.GradientTape() as tape:
        first = _Forward([], tape)
        _, shapes = first.run(step, memory, state, zero)
    weights, variables = first.weights, list(tape.watched_variables())

    def should_continue(t: tf.Tensor, state: Any, _: _Trace) -> tf.Tensor:
        return (t < steps) & tf.reduce_any(live(state, tf.minimum(t, steps - 1)))

    def forward(t: tf.Tensor, state: Any, trace: _Trace) -> Any:
        state, now = _Forward(weights).run(step, memory, state, t)
        return t + 1, state, _write(trace, t, now)

    taken, _, trace = tf.while_loop(should_continue, forward, (zero, state, _arrays(shapes, steps)))
    trace = tf.nest.map_structure(tf.stop_gradient, _stack(trace))

    def gradients(*d_outputs: tf.Tensor) -> list[tf.Tensor]:
        def backward(t: tf.Tensor, d_state: list, sums: list, d_products: list) -> Any:
            now, d_output = tf.nest.map_structure(lambda x: x[t], (trace, [*d_outputs]))
            d_state, d_shared, d_now = _Backward(now, weights).run(
                step, memory, variables, t, d_state + d_output
            )
            return t - 1, d_state, [*map(tf.add, sums, d_shared)], _write(d_products, t, d_now)

        zeros = [[*map(tf.zeros_like, _floats(x))] for x in (state, (memory, variables))]
        start = (taken - 1, *zeros, _arrays(shapes.products, steps))
        _, d_state, sums, d_products = tf.while_loop(lambda t, *_: t >= 0, backward, start)
        return [
            *d_state,
            *sums,
            *map(_weight_gradient, first.applies, weights, trace.rows, _stack(d_products)),
        ]

    connect = tf.custom_gradient(lambda *_: (_floats(trace.outputs), gradients))
    return _replace_floats(trace.outputs, connect(*_floats((state, memory, variables, weights))))


class _Trace(NamedTuple):
    """What the backward pass needs of a step."""

    state: Any
    rows: list[tf.Tensor]
    products: list[tf.Tensor]
    decisions: list[tf.Tensor]
    outputs: Any


class _Forward:
    """One step, traced. Given a tape, it reads the weights behind that tape's back and collects them."""

    def __init__(self, weights: list[tf.Tensor], tape: tf.GradientTape | None = None) -> None:
        self.weights, self._tape = weights, tape
        self.applies: list[Apply] = []
        self._trace = _Trace(None, [], [], [], None)

    def run(self, step: Step, memory: Any, state: Any, t: tf.Tensor) -> tuple[Any, _Trace]:
        new_state, outputs = _within(self, step, memory, state, t)
        return new_state, self._trace._replace(state=state, outputs=outputs)

    def product(self, apply: Apply, rows: tf.Tensor, variable: Any) -> tf.Tensor:
        if self._tape:
            with self._tape.stop_recording():
                self.weights.append(tf.convert_to_tensor(variable))
        result = apply(rows, self.weights[len(self.applies)])
        self.applies.append(apply)
        self._trace.rows.append(rows)
        self._trace.products.append(result)
        return result

    def decide(self, choose: Callable[[], tf.Tensor]) -> tf.Tensor:
        self._trace.decisions.append(choose())
        return self._trace.decisions[-1]


class _Backward:
    """The same step again, with the products and decisions of its trace."""

    def __init__(self, trace: _Trace, weights: list[tf.Tensor]) -> None:
        self._trace = trace
        self._products, self._decisions = zip(trace.products, weights, strict=True), iter(trace.decisions)

    def run(self, step: Step, memory: Any, variables: list, t: tf.Tensor, d_results: list) -> Any:
        """The gradients by the state, by the memory and the variables, and by the products."""
        shared = [*map(tf.identity, _floats(memory))]
        sources = (_floats(self._trace.state), shared + variables, self._trace.products)
        with tf.GradientTape() as tape:
            tape.watch(sources)
            results = _floats(_within(self, step, _replace_floats(memory, shared), self._trace.state, t))
        found = tape.gradient(results, sources, d_results, unconnected_gradients="zero")
        return tf.nest.map_structure(tf.convert_to_tensor, found)

    def product(self, apply: Apply, rows: tf.Tensor, _: Any) -> tf.Tensor:
        saved, weight = next(self._products)
        if not rows.dtype.is_floating:
            return saved

        def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return _pull_back(lambda x: apply(x, weight), tf.identity(rows), dy), dy

        return tf.custom_gradient(lambda _, y: (y, gradients))(rows, saved)

    def decide(self, _: Callable[[], tf.Tensor]) -> tf.Tensor:
        return next(self._decisions)


def _within(current: _Forward | _Backward, step: Step, *arguments: Any) -> tuple[Any, Any]:
    token = _pass.set(current)
    try:
        return step(*arguments)
    finally:
        _pass.reset(token)


def _weight_gradient(apply: Apply, weight: tf.Tensor, rows: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    """The gradient by the weight, from the rows and the products' gradients of all steps at once."""
    if rows.dtype.is_floating:
        # On a CPU, XLA takes xᵀ dy twice as fast from a stored xᵀ. It would fold a plain transpose away.
        rows = tf.transpose(tf.reshape(tf.transpose(rows, [2, 0, 1]), [rows.shape[-1], -1]))
    else:
        rows = tf.reshape(rows, [-1, *rows.shape[2:]])
    return _pull_back(lambda w: apply(rows, w), weight, tf.reshape(dy, [-1, *dy.shape[2:]]))


def _pull_back(function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    """The gradient by x. The function's own value is not needed, so the graph never computes it."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tf.convert_to_tensor(tape.gradient(y, x, dy))


def _is_float(x: Any) -> bool:
    return x is not None and x.dtype.is_floating


def _floats(nest: Any) -> list[tf.Tensor]:
    return [tf.convert_to_tensor(x) for x in tf.nest.flatten(nest) if _is_float(x)]


def _replace_floats(nest: Any, floats: Sequence[tf.Tensor]) -> Any:
    new = iter(floats)
    return tf.nest.map_structure(lambda x: next(new) if _is_float(x) else x, nest)


def _arrays(like: Any, steps: int) -> Any:
    return tf.nest.map_structure(lambda x: tf.TensorArray(x.dtype, steps, element_shape=x.shape), like)


def _write(arrays: Any, t: tf.Tensor, values: Any) -> Any:
    return tf.nest.map_structure(lambda array, value: array.write(t, value), arrays, values)


def _stack(arrays: Any) -> Any:
    return tf.nest.map_structure(lambda array: array.stack(), arrays)
