"""Whether VRCDA's context pass matters once it reads the names.

  python -m experiments.study.context_pass --work_dir=DIR

DIR holds the data folders of `python -m experiments.shipped make`. This adds a context pass to the shipped
model, trains it, and measures it on `everyday`'s validation pictures. docs/study.md has the results.
"""

import argparse
import pathlib
from typing import Any

import numpy as np
import tensorflow as tf

import vrcda_tf
from tfrecords_tools.records import pipeline
from tfrecords_tools.text.word_lists import FUNCTION_WORDS
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.layers.attention import Items

_SETTINGS: dict[str, Any] = {
    "init_from": "shipped",
    "model": "vrcda",
    "all_names": True,
    "max_tokens": 19,
    "min_count": 6,
    "xe_epochs": 1,
    "scst_epochs": 0,
    "learning_rate": 1e-3,
    "batch_size": 32,
    "captions_per_image": 2,
}


class Misled(Predictor):
    """Its context pass reads the names, or else the draft, of the picture before. The first pass does not."""

    swaps_names = True

    def prepare(self, regions: tf.Tensor, mask: tf.Tensor) -> list[Any]:
        [memory] = super().prepare(regions, mask)
        parts = (tf.split(x, [-1, self.models[0].config.copy_names], 1) for x in memory.context)
        if self.swaps_names:
            swapped = (tf.concat([draft, tf.roll(names, 1, 0)], 1) for draft, names in parts)
        else:
            swapped = (tf.concat([tf.roll(draft, 1, 0), names], 1) for draft, names in parts)
        return [memory._replace(context=Items(*swapped))]


class MisledByDraft(Misled):
    swaps_names = False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work_dir", type=pathlib.Path, required=True)
    work_dir = parser.parse_args().work_dir
    run = vrcda_tf.train(work_dir / "everyday", work_dir / "context-pass", data_weights=[0.6], **_SETTINGS)
    data, models = run.open_data(), [run.load_model()]
    batches = [batch[:2] for batch in pipeline.in_order(data, "val", 128)]
    references = {number: image.captions for number, image in enumerate(data.images("val"))}
    predictors = {
        "as trained": Predictor(models, run.vocabulary, Decoding()),
        "μ = 0": Predictor(models, run.vocabulary, Decoding(mu=0.0)),
        "another picture's names": Misled(models, run.vocabulary, Decoding()),
        "another picture's draft": MisledByDraft(models, run.vocabulary, Decoding()),
    }
    captions = {}
    for name, predictor in predictors.items():
        captions[name] = [
            x.decode() for b in batches for x in predictor.captions(*b)["captions"].numpy()[:, 0]
        ]
        cider = vrcda_tf.score(dict(enumerate(captions[name])), references, java=False).metrics["CIDEr"]
        changed = np.mean(np.array(captions[name]) != captions["as trained"])
        print(f"{name}: CIDEr {100 * cider:.1f}, and {changed:.0%} of the captions change.", flush=True)
    _describe_attention({key: x.numpy() for key, x in predictors["as trained"].details(*batches[0]).items()})


def _describe_attention(details: dict[str, np.ndarray]) -> None:
    on_draft, on_one_word, is_function_word = [], [], []
    for words, draft, weights in zip(
        *(details[x] for x in ("words", "draft_words", "draft_attention")), strict=True
    ):
        weights = weights[words != b""]
        peaks = np.bincount(weights.argmax(1))
        on_draft.append(weights.sum(1).mean())
        on_one_word.append(peaks.max() / peaks.sum())
        is_function_word.append([*draft, b""][peaks.argmax()].decode().lower() in FUNCTION_WORDS)
    print(
        f"{np.mean(on_draft):.0%} of the attention is on the draft. Its peak stays for "
        f"{np.mean(on_one_word):.0%} of a caption's words, a function word in "
        f"{np.mean(is_function_word):.0%}."
    )


if __name__ == "__main__":
    main()
