"""Training from Python: how settings are resolved, the callback, and the warnings before a run."""

import dataclasses
import json
import shutil
import signal
import subprocess
import sys

import pytest

import vrcda_tf
from experiments.shipped.making import ship
from tests.serving.runs import untrained
from tests.training.runs import command
from tfrecords_tools.io.errors import UserError
from vrcda_tf.runs import recipes, shipped
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import advice, trainer
from vrcda_tf.training.data import TrainingData
from vrcda_tf.training.text_setup import TrainingText

SHORT = {"model": "updown", "width": 8, "xe_epochs": 2, "scst_epochs": 0}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": "adamw"}, "'adam' or 'sgd'"),
        ({"xe_epochs": "five"}, "a valid integer"),
        ({"width": 8.5}, "a valid integer"),
        ({"precision": "float16"}, "must be 'auto'"),
        ({"widht": 8}, "Try width"),
        ({"on_epoch": "print"}, "must be a function"),
        ({"data_weights": ["half"]}, "a valid number"),
        ({"scst_batch_size": 3, "accumulate": 2}, "--scst_batch_size=3 must be a multiple"),
    ],
)
def test_a_mistake_writes_nothing(tiny_data, tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        vrcda_tf.train(tiny_data, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_settings_are_checked_without_tensorflow(tiny_data, tmp_path):
    program = (
        "import sys; from vrcda_tf.cli.main import main; "
        "assert main(sys.argv[1:]) == 1 and 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, *command(tiny_data, tmp_path, "--width=0")], check=True)


def test_the_callback_follows_each_checkpoint_and_a_signal_does_not_exit(tiny_data, tmp_path, no_steps):
    rows = []

    def note(row):
        assert Run.open(tmp_path).history()[-1] == row
        rows.append(row)
        signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt, match="SIGTERM"):
        vrcda_tf.train(tiny_data, tmp_path, on_epoch=note, **SHORT)
    run = vrcda_tf.train(tiny_data, tmp_path, on_epoch=rows.append)
    assert (rows, len(rows), run.config.width) == (run.history(), 2, 8)


def test_paths_may_hold_a_tilde_commas_and_brackets(vrcda, tiny_data, tmp_path, monkeypatch, no_steps):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_data.path, tmp_path / "a,b [1]")
    flags = [f"--{name}={value}" for name, value in SHORT.items()]
    vrcda("train", "--data_dir=~/a,b [1]", "--run_dir=~/lr=0.1,w=8", *flags)
    vrcda("train", "--data_dir=~/a,b [1]", "--run_dir=~/next", "--init_from=~/lr=0.1,w=8", *flags)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a,b [1]", "lr=0.1,w=8", "next"]
    assert Run.open("~/next").open_data().path == str(tmp_path / "a,b [1]")


@pytest.fixture
def replace_shipped(tiny_data, tmp_path, monkeypatch):
    """Gives a function that puts an untrained model of some width and gate in the shipped model's place."""
    monkeypatch.setattr(shipped, "FOLDER", str(tmp_path / "shipped"))

    def replace(width, beta, words):
        from tests import tiny
        from vrcda_tf.runs import weights

        run = untrained(tmp_path / f"source{width}", tiny_data.encoder, "updown")
        vocabulary = run.vocabulary.extended(words)
        model = tiny.make_model("vrcda", len(vocabulary), run.channels, width=width, beta=beta)
        weights.write(run.best_path("xe"), weights.named(model))
        ship(dataclasses.replace(run, config=model.config, vocabulary=vocabulary), tmp_path / "shipped")

    return replace


def as_version_0_1_stored_it(folder):
    manifest = json.loads((folder / "run.json").read_text())
    kept = {key: manifest[key] for key in ("model", "training", "encoder", "data")}
    (folder / "run.json").write_text(json.dumps(kept | {"format_version": 1}))
    (folder / "training-photos.npy").unlink()


def test_a_fine_tuning_run_outlives_its_shipped_model_and_its_recipe(
    tiny_data, tmp_path, monkeypatch, capsys, replace_shipped, no_steps
):
    def stop(_):
        raise KeyboardInterrupt

    replace_shipped(8, "softmax", ["old"])
    old_recipe = {"init_from": "shipped", "xe_epochs": 10, "scst_epochs": 0, "learning_rate": 3e-4}
    monkeypatch.setattr(recipes, "read", lambda _: old_recipe)
    with pytest.raises(KeyboardInterrupt):
        vrcda_tf.train(tiny_data, tmp_path / "new", recipe="finetune", on_epoch=stop)
    begun = Run.open(tmp_path / "new")
    as_version_0_1_stored_it(shutil.copytree(begun, tmp_path / "old"))
    for name in ("program", "unstarted", "unstarted_bare"):
        shutil.copytree(tmp_path / "old", tmp_path / name)
        if name != "program":
            shutil.rmtree(tmp_path / name / "checkpoints")
            (tmp_path / name / "history.json").write_text("[]")

    replace_shipped(12, "sigmoid", ["new", "words"])
    monkeypatch.setattr(recipes, "read", lambda _: old_recipe | {"batch_size": 64, "xe_epochs": 1})
    resumed = [
        vrcda_tf.train(tiny_data, tmp_path / name, recipe="finetune", xe_epochs=2) for name in ("new", "old")
    ]
    settings = dataclasses.replace(begun.training, xe_epochs=2)
    resumed.append(trainer.train(tiny_data.path, tmp_path / "program", begun.config, settings))
    assert capsys.readouterr().err.count("at xe step 4") == 3
    for run in resumed:
        assert (run.config, run.vocabulary, run.training) == (begun.config, begun.vocabulary, settings)

    # With nothing learnt yet, a run starts again from the new model.
    for run, epochs in (
        (vrcda_tf.train(tiny_data, tmp_path / "unstarted", recipe="finetune"), 1),
        (vrcda_tf.train(tiny_data, tmp_path / "unstarted_bare"), 10),
    ):
        assert (run.config.width, run.config.beta, len(run.history())) == (12, "sigmoid", epochs)
        assert "new" in run.vocabulary.folded and "old" not in run.vocabulary.folded
    said = capsys.readouterr().err
    assert said.count("before its first checkpoint") == 2


def test_a_small_run_from_scratch_is_warned_and_shown_the_better_way(vrcda, tiny_data, tmp_path, no_steps):
    said = vrcda(*command(tiny_data, tmp_path, "--model=updown", "--xe_epochs=1", "--scst_epochs=0")).err
    before, _ = said.split("Compiling")
    for part in (
        "192 captions are few",
        "more than 8 updates",
        "prepare --like=shipped",
        "--recipe=finetune",
        "8 validation photo",
    ):
        assert part in before
    assert "Training on the CPU" in before or "GPU" in before


@pytest.mark.parametrize(
    ("captions", "updates", "changes", "expected"),
    [
        (30_000, 375, {}, None),
        (30_000, 30, {}, "more than 300 updates. Give --xe_epochs=34"),
        (250, 100, {}, "`vrcda prepare --like=shipped` with a new --out_dir, and train a new run with"),
        (250, 4, {"init_from": "shipped"}, None),
    ],
)
def test_when_a_run_is_too_small(tiny_data, captions, updates, changes, expected):
    run = dataclasses.replace(Run.open("shipped"), training=Training(**changes))
    data = TrainingData(
        (dataclasses.replace(tiny_data, shard_lengths={"train": [64], "val": [500]}),), (1.0,)
    )
    words = [[["a", "dog", "in", "the", f"place{n}"]] for n in range(captions)]
    text = TrainingText(run.vocabulary, run.config, words, [], None)
    found = advice.before_training(run, data, text, updates)
    assert [expected in line for line in found] == ([True] if expected else [])
