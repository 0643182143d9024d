"""Times the training steps that `experiments.benchmark --stablehlo=DIR` wrote, through JAX.

python -m experiments.stablehlo.benchmark DIR
"""

import json
import pathlib
import statistics
import sys
import time

import jax
import numpy as np

from experiments.stablehlo.runtime import Program


def median_seconds(folder: pathlib.Path, phase: str, repeats: int = 20) -> float:
    step, random = Program(folder / phase), np.random.default_rng(0)
    shapes, state = json.loads((folder / "shapes.json").read_text()), {"updates": np.zeros(())}
    for name, shape in shapes.items():
        state[name] = random.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)) * (len(shape) > 1)
        state |= {f"{moment}/{name}": np.zeros(shape) for moment in ("mean", "square")}
    state["logits1/bias"][0] = -30  # So that no caption ends.
    state = {name: step.put(x.astype(np.float32)) for name, x in state.items()}
    batch, times = [step.put(x) for x in np.load(folder / "batch.npz").values()], []
    for number in range(repeats + 1):
        start = time.perf_counter()
        _, state = jax.block_until_ready(step(state, *batch, np.int32(number), np.float32(5e-4)))
        times.append(time.perf_counter() - start)
    return round(statistics.median(times[1:]), 4)


if __name__ == "__main__":
    print(json.dumps({f"{x}_step": median_seconds(pathlib.Path(sys.argv[1]), x) for x in ("scst", "xe")}))
