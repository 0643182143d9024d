"""A model whose outputs a test chooses, for what happens to them afterwards."""

import dataclasses
import io
import types

import numpy as np
from PIL import Image

from vrcda_tf.inference import loading, servable
from vrcda_tf.serving.versions import Version

CAPTION = "A crème brûlée & a <b>wren</b>."
NAMES = [
    {"name": "crème brûlée", "score": 0.75, "is_written": True},
    {"name": "flan", "score": 0.5, "is_written": False},
    {"name": "wren", "score": 0.25, "is_written": True},
]
SURE, DOUBTFUL = "white", "black"  # The colours of photos that get a confidence of 0.875 and 0.25.


def save_photo(path, colour=SURE, **options):
    Image.new("RGB", (16, 16), colour).save(path, **options)
    return path


@dataclasses.dataclass(frozen=True, eq=False)
class Scripted(servable.Servable):
    batches: list = dataclasses.field(default_factory=list)  # Their sizes.

    def predict(self, signature, batch):
        self.batches.append(len(batch))
        return [self._row(signature, photo) for photo in batch]

    def output_types(self, signature):
        return {}

    def _row(self, signature, photo):
        is_dark = Image.open(io.BytesIO(photo)).convert("L").getpixel((0, 0)) < 100
        row = {
            "confidence": np.float32(0.25 if is_dark else 0.875),
            "names": np.array([name["name"].encode() for name in NAMES] + [b"", b""], object),
            "name_scores": np.float32([name["score"] for name in NAMES] + [0, 0]),
            "name_is_written": np.float32([name["is_written"] for name in NAMES] + [0, 0]),
        }
        if signature != servable.DETAILS:
            return row | {"caption": CAPTION.encode(), "log_prob": np.float32(-1.5)}
        words = np.array(CAPTION.encode().split(), object)
        return row | {
            "captions": np.array([CAPTION.encode()], object),
            "log_probs": np.float32([-1.5]),
            "words": words,
            "word_log_probs": np.full(len(words), -0.25, np.float32),
        }


def model():
    return Scripted(dict.fromkeys([servable.DEFAULT, servable.DETAILS]), True, 1, 1, 1)


def load(monkeypatch):
    """Makes every command load the model, which it returns."""
    scripted = model()
    monkeypatch.setattr(loading, "load", lambda *_, **__: scripted)
    return scripted


def versions():
    """What a server of the model needs."""
    statuses = [{"version": "1", "state": "AVAILABLE"}]
    return types.SimpleNamespace(current=Version(1, model()), watch=lambda _: None, statuses=lambda: statuses)
