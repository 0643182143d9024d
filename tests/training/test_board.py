import collections
import dataclasses
import pathlib

import tensorflow as tf
from tensorboard.plugins.hparams import metadata

from tests.training.runs import command
from vrcda_tf.training import run_writer


def logged(run_path):
    """Each tag's summaries, in order."""
    found = collections.defaultdict(list)
    for path in sorted(pathlib.Path(run_path, "logs").iterdir()):
        for event in tf.compat.v1.train.summary_iterator(str(path)):
            for value in event.summary.value:
                found[value.tag].append(value)
    return found


def test_it_has_curves_samples_and_hyperparameters(tiny_run):
    run = tiny_run()
    found = logged(run.path)
    assert len(found["xe/loss"]) == len(found["xe/beta"]) == len(found["xe/learning_rate"]) == 16 * 8
    assert len(found["scst/reward"]) == len(found["scst/baseline"]) == 8
    assert (
        len(found["xe/validation_loss"])
        == len(found["xe/validation_CIDEr"])
        == len(found["xe/samples"])
        == 16
    )
    text = tf.make_ndarray(found["scst/samples"][0].tensor).item().decode()
    image = run.open_data().images("val")[0]
    assert text.startswith(f"    {image.name}: a ") and f"reference: {image.captions[0]}" in text
    assert all(line.startswith("    ") for line in text.splitlines())  # So none is read as Markdown.
    [start] = found[metadata.SESSION_START_INFO_TAG]
    settings = metadata.parse_session_start_info_plugin_data(start.metadata.plugin_data.content).hparams
    assert (settings["model"].string_value, settings["width"].number_value) == ("vrcda_onlstm", 24)


def test_it_is_flushed_with_each_checkpoint_and_not_with_each_step(
    vrcda, tiny_data, tmp_path, monkeypatch, no_steps
):
    from tensorflow.python.ops import gen_summary_ops

    flushes, flush = [], gen_summary_ops.flush_summary_writer
    monkeypatch.setattr(
        gen_summary_ops, "flush_summary_writer", lambda *a, **k: flushes.append(flush(*a, **k))
    )
    vrcda(
        *command(tiny_data, tmp_path, "--model=updown", "--xe_epochs=2", "--scst_epochs=0", "--batch_size=2")
    )
    assert len(logged(tmp_path)["xe/loss"]) == 64
    assert 2 <= len(flushes) <= 4


def test_a_long_run_does_not_grow_one_file(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr(run_writer, "_EVENTS_PER_FILE", 20)
    monkeypatch.setattr(run_writer, "_FLUSH_SECONDS", -1)
    logs = run_writer.Board(dataclasses.replace(tiny_run(), path=str(tmp_path)))
    for step in range(50):
        logs.add(step, {"loss": float(step)})
    logs.close()
    assert len(list((tmp_path / "logs").iterdir())) == 3
    assert sorted(tf.make_ndarray(x.tensor).item() for x in logged(tmp_path)["loss"]) == list(range(50))
