import csv
import json
import re
import types

import numpy as np
import pytest
import tensorflow as tf

from tests.training.runs import BOTH_PHASES, assert_same, command
from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.runs.run import Run, best_epoch
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import loop
from vrcda_tf.training.objectives import CrossEntropy
from vrcda_tf.training.reward import Reward

XE = ("--model=updown", "--scst_epochs=0")


def recaption(vrcda, data, folder, change, *flags):
    """A data folder of the same pictures, with each caption passed through `change(caption, split)`."""
    rows = [(i.name, change(c, s), s) for s in data.splits for i in data.images(s) for c in i.captions]
    with (folder / "captions.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "caption", "split"), *rows])
    places = f"--images={data.images_dir}", f"--encoder={data.encoder.file}", f"--out_dir={folder / 'data'}"
    vrcda("prepare", f"--annotations={folder / 'captions.csv'}", *places, *flags)
    return DataFolder.open(folder / "data")


def test_a_run_learns_and_evaluate_scores_its_best_weights(vrcda, tiny_run, tmp_path):
    run = tiny_run()
    history = run.history()
    assert history[-2]["loss"] < 0.7 * history[0]["loss"]
    flags = f"--run_dir={run.path}", "--split=val", "--beam_size=1", f"--results={tmp_path / 'out.json'}"
    scores = json.loads(vrcda("evaluate", *flags, "--json", "--nojava").out)
    assert scores["CIDEr"] == pytest.approx(best_epoch(history)["CIDEr"], abs=1e-5)
    assert [set(row) for row in json.loads((tmp_path / "out.json").read_text())] == [
        {"image_id", "caption"}
    ] * len(run.open_data().images("val"))
    [log] = tf.io.gfile.glob(run.file("logs", "*"))
    tags = {value.tag for event in tf.compat.v1.train.summary_iterator(log) for value in event.summary.value}
    assert tags >= {"xe/loss", "xe/learning_rate", "scst/reward", "scst/validation_CIDEr"}


def test_the_time_left_does_not_count_the_compiling(vrcda, tiny_data, tmp_path, monkeypatch):
    calls, take = [], loop.Steps.__call__

    def slowly(steps, batches, schedule, stop):
        calls.append(60 * len(schedule) if calls else 3600)
        return take(steps, batches, schedule, stop)

    monkeypatch.setattr(loop.Steps, "__call__", slowly)
    monkeypatch.setattr(loop, "time", types.SimpleNamespace(monotonic=lambda: sum(calls)))
    said = vrcda(*command(tiny_data, tmp_path / "run", *XE, "--xe_epochs=3", "--checkpoint_steps=1")).err
    steps = len(calls) // 3
    assert re.findall(r"(\d+) min left", said) == [str(2 * steps), str(steps)]


def test_everything_works_on_another_file_system(vrcda, tiny_data, unbroken, tmp_path):
    folder = f"ram://{tmp_path.name}"
    flags = f"--encoder={tiny_data.encoder.file}", "--shard_size=24", f"--out_dir={folder}/data"
    vrcda("prepare", f"--annotations={tiny_data.images_dir}/captions.csv", *flags)
    for more in (["--scst_epochs=0"], []):
        vrcda(*command(DataFolder.open(f"{folder}/data"), f"{folder}/run", *BOTH_PHASES, *more))
    assert_same(f"{folder}/run", unbroken(*BOTH_PHASES))
    assert "CIDEr" in vrcda("evaluate", f"--run_dir={folder}/run", "--nojava").out


def test_words_and_their_frequencies_come_from_the_training_split(vrcda, tiny_data, tmp_path, monkeypatch):
    seen, of = [], Reward.of
    monkeypatch.setattr(Reward, "of", lambda references: seen.append(references) or of(references))
    data = recaption(vrcda, tiny_data, tmp_path, lambda c, split: c if split == "train" else f"{c} secret")
    vrcda(*command(data, tmp_path / "run", *BOTH_PHASES, "--xe_epochs=1"))
    vocabulary = Run.open(tmp_path / "run").vocabulary
    assert "secret" not in vocabulary.words
    captions = vocabulary.decode(seen[0].to_tensor()).numpy().astype(str).tolist()
    assert captions == [list(image.captions) for image in data.images("train")]


def test_init_from_keeps_what_was_learnt_and_adds_new_words(vrcda, tiny_data, tiny_run, tmp_path):
    source = tiny_run()
    data = recaption(vrcda, tiny_data, tmp_path, lambda caption, _: caption.replace("square", "box"))
    flags = f"--init_from={source.path}", "--xe_epochs=1", "--scst_epochs=0", "--learning_rate=0"
    vrcda(*command(data, tmp_path / "run", *flags))
    run = Run.open(tmp_path / "run")
    assert run.vocabulary.words == (*source.vocabulary.words, "box")
    images = next(iter(pipeline.in_order(data, "val", 8)))
    captions = tf.constant([[[*source.vocabulary.encode(["a", "large", "red", "circle"]), 0]]] * 8)
    np.testing.assert_allclose(*(x.load_model()(*images[:2], captions) for x in (run, source)), atol=1e-4)


def test_init_from_does_not_take_a_chinese_sentence_for_a_word(vrcda, tiny_data, tiny_run, tmp_path):
    data = recaption(vrcda, tiny_data, tmp_path, lambda *_: "一只狗在草地上跑")
    said = vrcda(*command(data, tmp_path / "run", f"--init_from={tiny_run().path}"), status=1).err
    assert "no spaces between words" in said and not (tmp_path / "run").exists()


def test_patience_ends_a_phase(vrcda, tiny_data, tiny_run, tmp_path):
    flags = f"--init_from={tiny_run().path}", "--xe_epochs=9", "--learning_rate=0", "--patience=2"
    vrcda(*command(tiny_data, tmp_path, *flags, "--scst_epochs=0"))
    assert [row["epoch"] for row in Run.open(tmp_path).history()] == [1, 2, 3]


def test_bad_steps_are_skipped_and_many_in_a_row_stop_the_run(vrcda, tiny_data, tmp_path, monkeypatch):
    plain = CrossEntropy.__call__

    def spoilt(self, batch, noise, done):
        loss, totals = plain(self, batch, noise, done)
        return loss * tf.where((noise.counter == 2) | (noise.counter >= 8), np.nan, 1.0), totals

    monkeypatch.setattr(CrossEntropy, "__call__", spoilt)
    said = vrcda(*command(tiny_data, tmp_path, *XE, "--xe_epochs=9"), status=1).err
    assert "20 steps in a row had non-finite gradients, and were skipped. Lower the learning rate" in said
    run = Run.open(tmp_path)
    assert [row["skipped"] for row in run.history()] == [1, 8, 8]
    assert all(np.isfinite(array).all() for array in run.read_weights("latest").values())


def test_chinese_goes_from_captions_to_an_export(vrcda, tiny_data, tmp_path):
    caption = "一个红色的logo在左边"
    data = recaption(vrcda, tiny_data, tmp_path, lambda *_: f"{caption}。")
    vrcda(*command(data, tmp_path / "run", *XE, "--xe_epochs=8"))
    assert "character" in vrcda("evaluate", f"--run_dir={tmp_path / 'run'}", "--nojava").out
    vrcda("export", f"--run_dir={tmp_path / 'run'}", f"--export_dir={tmp_path / 'export'}")
    printed = vrcda("caption", f"--model_dir={tmp_path / 'export'}", "--json", f"{data.images_dir}/0000.png")
    assert json.loads(printed.out)["caption"] == caption


def test_the_papers_step_schedule():
    paper = Training(xe_epochs=50, learning_rate=5e-4, schedule="step", warmup=0)
    rates = [paper.rate("xe", 100 * epoch, 100) for epoch in range(17)]
    assert rates == pytest.approx([5e-4] * 10 + [4e-4] * 3 + [3.2e-4] * 3 + [2.56e-4])


def test_the_cosine_schedule_rises_and_then_falls():
    rates = [
        Training(xe_epochs=1, learning_rate=1, warmup=0.01).rate("xe", n, 1000) for n in (0, 9, 500, 999)
    ]
    assert rates == pytest.approx([0.1, 1, 0.5, 0], abs=1e-3)
