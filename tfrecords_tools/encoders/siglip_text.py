"""The text tower of `siglip_base`, in NumPy. It runs once for a list of names, and never for a photo."""

import contextlib
import pathlib
import string
import sys
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from tfrecords_tools.encoders.hub import REVISIONS, fetch
from tfrecords_tools.encoders.siglip import DEPTH, EPSILON, HEADS, REPOSITORY, WIDTH
from tfrecords_tools.encoders.weights import Weights, arrays
from tfrecords_tools.io import paths, storage
from tfrecords_tools.io.terminal import image_bar, log, quantity

_LENGTH = 64  # SigLIP was trained on texts that are padded to this, and it reads the padding too.
_PADDING = 1
_TEXTS_PER_BATCH = 8


def embed(texts: Sequence[str]) -> np.ndarray:
    """A unit vector [N, C] for each text. Each is kept in the user's cache, and so is computed once."""
    model = storage.short_digest(pathlib.Path(__file__).read_bytes() + REVISIONS[REPOSITORY].encode())
    folder = pathlib.Path(paths.cache_folder(), f"text-vectors-{model}")
    files = {text: folder / storage.short_digest(text.encode(errors="surrogatepass")) for text in texts}
    vectors = {text: vector for text, path in files.items() if (vector := _read(path)) is not None}
    if missing := [text for text in files if text not in vectors]:
        log.info(f"Embedding {quantity(len(missing), 'name')} with SigLIP. This happens once for each.")
        # A log file gets the bar only from a long job.
        bar = image_bar(
            len(missing), "name", iterable=_compute(missing), delay=0 if sys.stderr.isatty() else 30
        )
        for vector, text in zip(bar, missing, strict=True):
            vectors[text], content = vector, vector.astype("<f4").tobytes()
            with contextlib.suppress(OSError):  # It is computed again the next time.
                storage.write_bytes(str(files[text]), content + zlib.crc32(content).to_bytes(4))
    return np.array([vectors[text] for text in texts], np.float32)


def _read(path: pathlib.Path) -> np.ndarray | None:
    """A cached vector, or None if it is absent or fails its checksum."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if len(stored) > 4 and zlib.crc32(stored[:-4]).to_bytes(4) == stored[-4:]:
            return np.frombuffer(stored[:-4], "<f4")
    return None


def _compute(texts: Sequence[str]) -> Iterator[np.ndarray]:
    tower, ids = Weights(arrays(REPOSITORY, "text_model.").__getitem__), tokenize(texts)
    for start in range(0, len(ids), _TEXTS_PER_BATCH):
        vectors = _forward(tower, ids[start : start + _TEXTS_PER_BATCH])
        yield from vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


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
