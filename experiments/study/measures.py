"""What the studies measure of one run. Only the final scores and the parse trees are of the test split."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from experiments.study import parsing
from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.word_lists import FUNCTION_WORDS
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation.evaluate import BATCH_SIZE, caption_split
from vrcda_tf.evaluation.references import References
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.inference import trees
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.models.updown import UpDownCaptioner
from vrcda_tf.runs.run import Run

MUS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)


def of(run: Run) -> dict[str, Any]:
    data = run.open_data()
    predictors = {phase: Predictor.optimized([run], Decoding(), phase) for phase in ("xe", "scst")}
    captions = {phase: _best(predictor, data, "test") for phase, predictor in predictors.items()}
    scores = _score(captions, data, "test", Scoring())
    last = predictors["scst"]
    return {
        "weights": last.models[0].count_params(),
        "test": {phase: found.as_dict() for phase, found in scores.items()},
        "test_CIDEr": {
            phase: [round(float(x), 4) for x in found.per_image["CIDEr"].values()]
            for phase, found in scores.items()
        },
        "parse_trees": parsing.describe(captions["scst"]),
        "second_pass": _second_pass(last, data) if "mu" in last.models[0].step_options else {},
        "gates": _gates(last, data),
    }


def _second_pass(predictor: Predictor, data: DataFolder) -> dict[str, float]:
    """Validation CIDEr at each μ, of the draft itself, and with the draft of the image before."""
    [model], vocabulary = predictor.models, predictor.vocabulary
    assert isinstance(model, UpDownCaptioner)

    @tf.function(autograph=False, reduce_retracing=True)
    def misled(regions: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        draft = tf.roll(model.prepare(regions, mask).draft, 1, 0)
        ids, _ = predictor.search(regions, mask, [model.prepare(regions, mask, draft=draft)])
        return vocabulary.decode(ids[:, 0])

    options = {f"μ = {mu}": Decoding(mu=mu) for mu in MUS} | {"The draft": Decoding(beam_size=1, mu=0.0)}
    captions = {name: _best(Predictor([model], vocabulary, x), data, "val") for name, x in options.items()}
    wrong = [text.decode() for batch in _batches(data) for text in misled(*batch).numpy()]
    scores = _score(captions | {"Another image's draft": wrong}, data, "val", Scoring(java=False))
    changed = float(np.mean(np.array(wrong) != captions[f"μ = {model.config.mu}"]))
    return {name: x.metrics["CIDEr"] for name, x in scores.items()} | {"Captions that it changes, %": changed}


def _gates(predictor: Predictor, data: DataFolder) -> dict[str, float]:
    """Validation means: β by the kind of word, and a tree's departure from right-branching."""
    found: dict[str, list[float]] = {}
    for batch in _batches(data):
        details = {name: value.numpy() for name, value in predictor.details(*batch).items()}
        for row, padded in enumerate(details["words"]):
            words = [word.decode() for word in padded if word]
            if "beta" in details:
                for word, beta in zip(words, details["beta"][row], strict=False):
                    found.setdefault(
                        f"β, {'function' if word.lower() in FUNCTION_WORDS else 'content'} words", []
                    ).append(beta)
            if "distance" in details:
                tree = trees.induce(details["distance"][row, : len(words)])
                found.setdefault("Departure from right-branching", []).append(trees.departure(tree))
    return {name: float(np.mean(values)) for name, values in found.items()}


def _batches(data: DataFolder) -> Iterator[tuple[tf.Tensor, tf.Tensor]]:
    return (batch[:2] for batch in pipeline.in_order(data, "val", BATCH_SIZE))


def _best(predictor: Predictor, data: DataFolder, split: str) -> list[str]:
    return [best for best, *_ in caption_split(predictor, data, split)]


def _score(captions: dict[str, list[str]], data: DataFolder, split: str, scoring: Scoring) -> Any:
    ids = [image.id for image in data.images(split)]
    return scoring.score(
        {name: dict(zip(ids, texts, strict=True)) for name, texts in captions.items()}, References.of(data)
    )
