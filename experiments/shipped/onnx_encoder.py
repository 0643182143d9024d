"""`siglip_base` in int8 through ONNX Runtime, as an encoder for `prepare`.

On a CPU without VNNI, LiteRT widens int8 to 16 bits, and ONNX Runtime does not. Its weights have 7 bits, so
that its sums of two products cannot overflow. Each picture's features are kept, since two data folders share
COCO's photos.
"""

import pathlib
from typing import Any

import numpy as np
import onnx
import onnxruntime

from tfrecords_tools.encoders import pixels, rotation
from tfrecords_tools.encoders.weights import arrays
from tfrecords_tools.io import storage

REPOSITORY, SIDE, PATCH, WIDTH, HEADS, DEPTH, GRID = "google/siglip-base-patch16-224", 224, 16, 768, 12, 12, 7
_CELLS = SIDE // PATCH


class OnnxEncoder:
    size = (SIDE, SIDE)

    def __init__(self, folder: pathlib.Path, threads: int = 0) -> None:
        self._folder, options = folder, onnxruntime.SessionOptions()
        if not (model := folder / "siglip.onnx").exists():
            storage.write_bytes(str(model), _Graph().build().SerializeToString())
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        resize = "squash, bicubic, antialiased"
        self.preprocessing = {"size": self.size, "resize": resize, "mean": [0.5] * 3, "deviation": [0.5] * 3}

    def read(self, photo: bytes) -> np.ndarray:
        return pixels.decode(photo, self.size, reduced=True)

    def encode(self, rgb: np.ndarray) -> tuple[Any, Any]:
        import tensorflow as tf

        cells = [(x, y, x + 1, y + 1) for y in range(GRID) for x in range(GRID)]
        boxes = np.tile(np.array(cells, np.float32) / GRID, (len(rgb), 1, 1))
        return tf.constant(np.stack([*map(self.regions, rgb)])), tf.constant(boxes)

    def regions(self, rgb: np.ndarray) -> np.ndarray:
        """One picture's float16 [R, C]."""
        path = self._folder / f"{storage.short_digest(rgb.tobytes())}.float16"
        if not path.exists():
            patches = (rgb / 127.5 - 1).reshape(_CELLS, PATCH, _CELLS, PATCH, 3).transpose(0, 2, 4, 1, 3)
            [tokens] = self._session.run(None, {"patches": patches.reshape(1, _CELLS**2, -1)})
            pooled = tokens.reshape(GRID, 2, GRID, 2, WIDTH).mean((1, 3))
            storage.write_bytes(str(path), pooled.astype(np.float16).tobytes())
        return np.fromfile(path, np.float16).reshape(GRID**2, WIDTH)


class _Graph:
    """The network with the rotated weights of `rotation`. Each method adds nodes, and names their output."""

    def __init__(self) -> None:
        self._arrays = rotation.rotated(arrays(REPOSITORY, "vision_model."), DEPTH, HEADS)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def build(self) -> onnx.ModelProto:
        x = self._linear("embeddings.patch_embedding", "patches", exact=True)
        x = self._op("Add", x, self._arrays["embeddings.position_embedding.weight"])
        for block in (f"encoder.layers.{number}" for number in range(DEPTH)):
            normed = self._norm(x)
            parts = (self._linear(f"{block}.self_attn.{part}_proj", normed) for part in "qkv")
            attended = self._op("MultiHeadAttention", *parts, domain="com.microsoft", num_heads=HEADS)
            x = self._op("Add", x, self._linear(f"{block}.self_attn.out_proj", attended, by_token=True))
            hidden = self._op(
                "FastGelu", self._linear(f"{block}.mlp.fc1", self._norm(x)), domain="com.microsoft"
            )
            x = self._op("Add", x, self._linear(f"{block}.mlp.fc2", hidden, by_token=True))
        x = self._linear(rotation.UNROTATE, self._norm(x), exact=True)
        make, shape = onnx.helper, [1, _CELLS**2, WIDTH]
        ends = ([make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name in ("patches", x))
        graph = make.make_graph(self._nodes, "siglip", next(ends), next(ends), self._constants)
        versions = [make.make_opsetid("", 17), make.make_opsetid("com.microsoft", 1)]
        return make.make_model(graph, opset_imports=versions, ir_version=9)

    def _linear(self, layer: str, x: str, exact: bool = False, by_token: bool = False) -> str:
        """Inputs are quantized with one scale. `by_token` first brings each token's largest value to 1."""
        weight, bias = self._arrays[f"{layer}.weight"], self._arrays[f"{layer}.bias"]
        kernel = weight.reshape(len(weight), -1).T
        if exact:
            return self._op("Add", self._op("MatMul", x, kernel), bias)
        step = abs(kernel).max(0) / 64
        inputs = np.round(kernel / step).astype(np.int8), step
        if not by_token:
            return self._op("DynamicQuantizeMatMul", x, *inputs, "", bias, domain="com.microsoft")
        scale = self._op("Max", self._op("ReduceMax", x, axes=[2]), np.array(0.2, np.float32))
        product = self._op(
            "DynamicQuantizeMatMul", self._op("Div", x, scale), *inputs, domain="com.microsoft"
        )
        return self._op("Add", self._op("Mul", product, scale), bias)

    def _norm(self, x: str) -> str:
        return self._op("LayerNormalization", x, np.ones(WIDTH, np.float32), epsilon=1e-6)

    def _op(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        output = f"{kind}_{len(self._nodes)}"
        names = [x if isinstance(x, str) else f"{output}_{n}" for n, x in enumerate(inputs)]
        constants = ((x, name) for x, name in zip(inputs, names, strict=True) if not isinstance(x, str))
        self._constants += [onnx.numpy_helper.from_array(x, name) for x, name in constants]
        self._nodes.append(onnx.helper.make_node(kind, names, [output], **attributes))
        return output
