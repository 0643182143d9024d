"""Captions a split of a data folder with a run or an ensemble, and scores the captions."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from tfrecords_tools.io import gpu, paths
from tfrecords_tools.io.output_file import OutputFile
from tfrecords_tools.io.settings import check_types
from tfrecords_tools.io.terminal import image_bar
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import results, stored
from vrcda_tf.evaluation.metrics import Scores
from vrcda_tf.evaluation.references import References
from vrcda_tf.evaluation.results import Id
from vrcda_tf.evaluation.run_on_data import RunOnData
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.evaluation.systems import Systems
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Checkpoint, NamesFile, Precision

if TYPE_CHECKING:
    from tfrecords_tools.records.pipeline import Images
    from vrcda_tf.inference.predictor import Predictor

BATCH_SIZE, GPU_BATCH_SIZE = 32, 256
Split = Literal["train", "val", "test"]


@dataclasses.dataclass(frozen=True)
class SplitSettings:
    """What runs caption, and with which weights. `evaluate` and `compare` share these."""

    data_dir: Annotated[str | None, "A data folder. By default, the one that a run was trained on."] = None
    split: Annotated[Split, "The split to caption."] = "test"
    checkpoint: Annotated[Checkpoint, "The best weights of all, those of one phase, or the latest."] = "best"
    precision: Annotated[Precision, "bfloat16 is faster on a CPU with AMX or AVX512-BF16."] = "float32"
    names: NamesFile = None

    def __post_init__(self) -> None:
        check_types(self)

    def with_decoding(self, options: Decoding) -> stored.Settings:
        return stored.Settings(options, self.checkpoint, self.precision, self.names)


@dataclasses.dataclass(frozen=True)
class Evaluation(SplitSettings):
    results: Annotated[str | None, "Also write the captions to this COCO results file."] = None


def evaluate(
    run_dir: paths.Path | Sequence[paths.Path],
    *,
    options: Decoding = Decoding(),
    scoring: Scoring = Scoring(),
    **flags: Any,
) -> Scores:
    """Scores the best caption of each image.

    One run on its own data, and without `names`, keeps the captions and the scores, which `export` records.

    Args:
        run_dir: A run folder, or several for an ensemble.
        options: How to decode.
        scoring: How to score.
        **flags: The fields of `Evaluation`.

    Returns:
        The scores.
    """
    request = Evaluation(**flags)
    settings = request.with_decoding(options)
    runs = Run.open_all(paths.split(run_dir))
    run, data, split = runs[0], runs[0].open_data(request.data_dir), request.split
    members = [RunOnData.of(one, data, split, allow_overlap=bool(request.data_dir)) for one in runs]
    ensemble = dataclasses.replace(members[0], notes=[note for member in members for note in member.notes])
    systems = Systems({run.path: ensemble}, {}, References.of(data), scoring)
    out = OutputFile(paths.expand(request.results), "--results", "results") if request.results else None
    if out:
        out.check()

    is_kept = len(runs) == 1 and data.fingerprint == run.fingerprint and not request.names and run.data_dir
    # The digest is taken now, since training may replace the weights.
    digest = stored.digest(run, request.checkpoint) if is_kept else None
    captions = write_captions(runs, data, split, settings)
    best = {image: written[0] for image, written in captions.items()}
    if out:
        out.write(results.encode(best, captions if options.n_best > 1 else None))
    scores = systems.score({run.path: [*best.values()]})[run.path]
    if digest:
        stored.write(run, split, settings, digest, best, scores)
    return scores


def write_captions(
    runs: Sequence[Run], data: DataFolder, split: str, settings: stored.Settings
) -> dict[Id, list[str]]:
    """Loads a run or an ensemble, and returns each image's captions under its id, best first."""
    from vrcda_tf.inference.predictor import Predictor  # Here, since it loads TensorFlow.

    predictor = Predictor.optimized(
        runs, settings.decoding, settings.checkpoint, settings.precision, settings.names
    )
    ids = [image.id for image in data.images(split)]
    return dict(zip(ids, caption_split(predictor, data, split), strict=True))


def caption_split(predictor: "Predictor", data: DataFolder, split: str) -> list[list[str]]:
    """Each image's captions, best first, in the split's order."""
    found = (predictor.captions(batch.regions, batch.mask) for batch in batches(predictor, data, split))
    return [[caption.decode() for caption in row] for batch in found for row in batch["captions"].numpy()]


def batches(predictor: "Predictor", data: DataFolder, split: str) -> Iterator["Images"]:
    """A split's images in order, with a progress bar on a terminal."""
    from tfrecords_tools.records import pipeline

    bar = image_bar(sum(data.shard_lengths.get(split, [])), disable=None, leave=False)
    with pipeline.report_corrupt_shards(data), bar:
        for batch in predictor.read(data, split, GPU_BATCH_SIZE if gpu.is_usable() else BATCH_SIZE):
            yield batch
            bar.update(len(batch.mask))
