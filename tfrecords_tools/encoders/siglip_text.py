"""The text tower of `siglip_base`, in NumPy. It runs once for a list of names, and never for a photo."""

import string
from collections.abc import Sequence

import numpy as np
import tqdm

from tfrecords_tools.encoders.hub import fetch
from tfrecords_tools.encoders.siglip import DEPTH, EPSILON, HEADS, REPOSITORY, WIDTH
from tfrecords_tools.encoders.weights import Weights, arrays

_LENGTH = 64  # SigLIP was trained on texts that are padded to this, and it reads the padding too.
_PADDING = 1
_TEXTS_PER_BATCH = 8


def embed(texts: Sequence[str]) -> np.ndarray:
    """A unit vector [N, C] for each text."""
    tower, ids = Weights(arrays(REPOSITORY, "text_model.").__getitem__), tokenize(texts)
    starts = tqdm.trange(0, len(ids), _TEXTS_PER_BATCH, disable=None, leave=False)
    vectors = np.concatenate([_forward(tower, ids[start : start + _TEXTS_PER_BATCH]) for start in starts])
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def tokenize(texts: Sequence[str]) -> np.ndarray:
    """Ids [N, 64] of texts in SigLIP's own spelling: lower case, and no punctuation."""
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(fetch(REPOSITORY, "spiece.model"))
    ids = np.full((len(texts), _LENGTH), _PADDING, np.int32)
    for row, text in zip(ids, texts, strict=True):
        pieces = processor.encode(text.lower().translate(str.maketrans("", "", string.punctuation)))
        pieces = pieces[: _LENGTH - 1]
        row[: len(pieces)] = pieces
    return ids


def _forward(tower: Weights, ids: np.ndarray) -> np.ndarray:
    x = tower["embeddings.token_embedding.weight"][ids] + tower["embeddings.position_embedding.weight"]
    for number in range(DEPTH):
        layer = tower / "encoder.layers" / number
        x += _self_attention(layer / "self_attn", _norm(layer / "layer_norm1", x))
        hidden = _linear(layer / "mlp.fc1", _norm(layer / "layer_norm2", x))
        hidden *= 0.5 + 0.5 * np.tanh(hidden * (0.7978846 + 0.0356774 * hidden * hidden))  # GELU.
        x += _linear(layer / "mlp.fc2", hidden)
    return _linear(tower / "head", _norm(tower / "final_layer_norm", x[:, -1]))


def _self_attention(weights: Weights, x: np.ndarray) -> np.ndarray:
    queries, keys, values = (
        _linear(weights / f"{part}_proj", x).reshape(*x.shape[:2], HEADS, -1).swapaxes(1, 2) for part in "qkv"
    )
    scores = queries @ keys.swapaxes(2, 3) * (WIDTH // HEADS) ** -0.5
    attention = np.exp(scores - scores.max(-1, keepdims=True))
    attended = attention @ values / attention.sum(-1, keepdims=True)
    return _linear(weights / "out_proj", attended.swapaxes(1, 2).reshape(x.shape))


def _linear(weights: Weights, x: np.ndarray) -> np.ndarray:
    return (x.reshape(-1, x.shape[-1]) @ weights["weight"].T + weights["bias"]).reshape(*x.shape[:-1], -1)


def _norm(weights: Weights, x: np.ndarray) -> np.ndarray:
    x = x - x.mean(-1, keepdims=True)
    return x / np.sqrt(x.var(-1, keepdims=True) + EPSILON) * weights["weight"] + weights["bias"]
