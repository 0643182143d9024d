"""Captions a split of a data folder with a run or an ensemble, and scores the captions."""

import dataclasses
from collections.abc import Sequence

import tqdm

from tfrecords_tools.io import storage
from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text import tokenizers
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import results
from vrcda_tf.evaluation.metrics import Scores
from vrcda_tf.evaluation.references import References
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.runs.run import Checkpoint, Path, Precision, Run

BATCH_SIZE = 32


def caption_split(predictor: Predictor, data: DataFolder, split: str) -> list[list[str]]:
    """Each image's captions, best first, in the split's order."""
    found = []
    total = sum(data.shard_lengths.get(split, []))
    with pipeline.naming_damage(data), tqdm.tqdm(total=total, unit="image", disable=None, leave=False) as bar:
        for batch in pipeline.in_order(data, split, BATCH_SIZE):
            rows = predictor.captions(batch.regions, batch.mask)["captions"].numpy()
            found += [[caption.decode() for caption in row] for row in rows]
            bar.update(len(rows))
    return found


def evaluate(
    run_dir: Path | Sequence[Path],
    *,
    data_dir: Path | None = None,
    split: str = "test",
    options: Decoding = Decoding(),
    checkpoint: Checkpoint = "best",
    precision: Precision = "float32",
    scoring: Scoring = Scoring(),
    results_path: str | None = None,
) -> Scores:
    """Scores the best caption of each image. Several runs are an ensemble.

    One run on its own data keeps the captions and the scores, for `compare`, `report` and `export`.
    """
    runs = Run.open_all(run_dir)
    run, data = runs[0], runs[0].open_data(data_dir)
    predictor = Predictor.frozen(runs, options, checkpoint, precision)
    captions = dict(
        zip((image.id for image in data.images(split)), caption_split(predictor, data, split), strict=True)
    )
    best = {image: written[0] for image, written in captions.items()}
    if results_path:
        results.write(results_path, best, captions if options.n_best > 1 else None)
    scoring = dataclasses.replace(
        scoring, tokenizer=scoring.tokenizer or tokenizers.for_scores(run.vocabulary.tokenizer)
    )
    [scores] = scoring.score({run.path: best}, References.of(data)).values()
    if len(runs) == 1 and data.fingerprint == run.fingerprint:
        results.write(run.results_path(split), best)
        record = {
            "scores": scores.as_dict(),
            "checkpoint": checkpoint,
            "decoding": dataclasses.asdict(options),
        }
        storage.write_json(run.scores_path(split), record)
    return scores
