"""Compiles and calls, through JAX, a program that `export` wrote."""

import json
import pathlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.extend import backend

jax.config.update("jax_enable_x64", True)  # The reward's hashes have 64 bits.

State = dict[str, Any]  # Weights and the optimizer's moments by their keys, on the device.


class Program:
    def __init__(self, path: pathlib.Path, device: Any = None) -> None:
        self.device = device or jax.devices()[0]
        signature = json.loads(path.with_suffix(".json").read_text())
        self.captured, self._outputs, self._updated = (
            signature[x] for x in ("captured", "outputs", "updated")
        )
        self._executable = self.device.client.compile_and_load(
            path.with_suffix(".mlir").read_text(), [self.device], backend.get_compile_options(1, 1)
        )
        with np.load(path.with_suffix(".npz")) as constants:
            self._constants = {name: self.put(constants[name]) for name in constants}

    def put(self, array: Any) -> Any:
        return jax.device_put(array, self.device)

    def __call__(self, state: Mapping[str, Any], *inputs: Any) -> tuple[dict[str, Any], State]:
        """The outputs by name, and the state after the call. The state that was given is used up."""
        captured = (state[name] if name in state else self._constants[name] for name in self.captured)
        results = self._executable.execute([*map(self.put, inputs), *captured])
        outputs, updated = results[: len(self._outputs)], results[len(self._outputs) :]
        return dict(zip(self._outputs, outputs, strict=True)), {
            **state,
            **dict(zip(self._updated, updated, strict=True)),
        }
