"""A loop over a caption's steps whose gradient is cheap to compile and to run.

TensorFlow's own gradient of a loop keeps every intermediate, and adds a whole kernel's gradient at each step.
`scan` keeps only each step's state and `product`s, and going backward works the rest out again. A kernel's
gradient, Σ_t x_tᵀ dy_t, is then one matmul over all steps. The results are those of a plain Python loop.
"""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

Apply = Callable[[tf.Tensor, Any], tf.Tensor]
Step = Callable[[Any, Any, tf.Tensor], tuple[Any, Any]]  # (memory, state, t) to (state, outputs)

_pass: contextvars.ContextVar["_Forward | _Backward | None"] = contextvars.ContextVar("pass", default=None)


def product(apply: Apply, rows: tf.Tensor, weight: Any) -> tf.Tensor:
    """`apply(rows, weight)`, for a large weight that is applied to each row apart."""
    current = _pass.get()
    return current.product(apply, rows, weight) if current else apply(rows, weight)


def decide(choose: Callable[[], tf.Tensor]) -> tf.Tensor:
    """`choose()`, for a choice with no gradient that the backward pass must not make again."""
    current = _pass.get()
    return current.decide(choose) if current else choose()


def scan(
    step: Step, memory: Any, state: Any, steps: int, going: Callable[[Any, tf.Tensor], tf.Tensor]
) -> Any:
    """The outputs [steps, ...] of `step`, which are zero once `going(state, t)` is false. Shapes are static.

    Gradients reach the variables and `memory`, and not the first state or what `step` closes over.
    """
    with tf.GradientTape() as tape:  # A rehearsal finds the shapes and the weights. Its results are not used.
        first = _Forward(step, memory, state, tf.constant(0), [], tape)
    weights, variables = first.weights, list(tape.watched_variables())

    def forward(t: tf.Tensor, state: Any, trace: Any) -> Any:
        now = _Forward(step, memory, state, t, weights)
        return t + 1, now.state, _write(trace, t, now.trace)

    start = (tf.constant(0), state, _arrays(first.trace, steps))
    taken, _, trace = tf.while_loop(lambda t, state, _: (t < steps) & going(state, t), forward, start)
    states, rows, products, decisions, outputs = tf.nest.map_structure(tf.stop_gradient, _stack(trace))

    def gradients(*d_outputs: tf.Tensor) -> list[tf.Tensor]:
        def backward(t: tf.Tensor, d_state: Any, sums: Any, d_products: Any) -> Any:
            saved = tf.nest.map_structure(lambda x: x[t], (states, products, decisions, [*d_outputs]))
            now = _Backward(step, memory, t, weights, variables, d_state, *saved)
            return (
                t - 1,
                now.d_state,
                [*map(tf.add, sums, now.d_shared)],
                _write(d_products, t, now.d_products),
            )

        zeros = [[*map(tf.zeros_like, _floats(x))] for x in (state, (memory, variables))]
        start = (taken - 1, *zeros, _arrays(first.products, steps))
        *_, sums, d_products = tf.while_loop(lambda t, *_: t >= 0, backward, start)
        return sums + [*map(_weight_gradient, first.applies, rows, weights, _stack(d_products))]

    connect = tf.custom_gradient(lambda *_: (_floats(outputs), gradients))
    return _replace_floats(outputs, connect(*_floats((memory, variables, weights))))


class _Forward:
    """One step, with a trace of what the backward pass needs. Given a tape, it collects the weights."""

    def __init__(self, step: Step, memory: Any, state: Any, t: tf.Tensor, weights: list, tape: Any = None):
        self.weights, self._tape = weights, tape
        self.applies: list[Apply] = []
        self.rows, self.products, self.decisions = list[tf.Tensor](), list[tf.Tensor](), list[tf.Tensor]()
        self.state, outputs = _run(self, step, memory, state, t)
        self.trace = (state, self.rows, self.products, self.decisions, outputs)

    def product(self, apply: Apply, rows: tf.Tensor, weight: Any) -> tf.Tensor:
        if self._tape:
            with self._tape.stop_recording():
                self.weights.append(tf.convert_to_tensor(weight))
        self.products.append(apply(rows, self.weights[len(self.rows)]))
        self.rows.append(rows)
        self.applies.append(apply)
        return self.products[-1]

    def decide(self, choose: Callable[[], tf.Tensor]) -> tf.Tensor:
        self.decisions.append(choose())
        return self.decisions[-1]


class _Backward:
    """The same step again, from its trace, and its gradients."""

    def __init__(
        self,
        step: Step,
        memory: Any,
        t: tf.Tensor,
        weights: list,
        variables: list,
        d_state: list,
        *saved: Any,
    ) -> None:
        state, products, decisions, d_outputs = saved
        self._products, self._decisions = zip(products, weights, strict=True), iter(decisions)
        shared = [tf.identity(x) for x in _floats(memory)]
        sources = (_floats(state), shared + variables, products)
        with tf.GradientTape() as tape:
            tape.watch(sources)
            results = _floats(_run(self, step, _replace_floats(memory, shared), state, t))
        found = tape.gradient(results, sources, d_state + d_outputs, unconnected_gradients="zero")
        self.d_state, self.d_shared, self.d_products = tf.nest.map_structure(tf.convert_to_tensor, found)

    def product(self, apply: Apply, rows: tf.Tensor, _: Any) -> tf.Tensor:
        saved, weight = next(self._products)
        if not rows.dtype.is_floating:
            return saved

        def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return _pull_back(lambda x: apply(x, weight), rows, dy), dy

        return tf.custom_gradient(lambda _, y: (y, gradients))(rows, saved)

    def decide(self, _: Callable[[], tf.Tensor]) -> tf.Tensor:
        return next(self._decisions)


def _run(current: _Forward | _Backward, step: Step, *arguments: Any) -> tuple[Any, Any]:
    token = _pass.set(current)
    try:
        return step(*arguments)
    finally:
        _pass.reset(token)


def _weight_gradient(apply: Apply, rows: tf.Tensor, weight: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    rows, dy = (tf.reshape(x, [-1, *x.shape[2:]]) for x in (rows, dy))  # All steps as one.
    return _pull_back(lambda w: apply(rows, w), weight, dy)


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
