import json
import re
import types

import numpy as np
import pytest
import tensorflow as tf

from tests.training.runs import BOTH_PHASES, assert_same, command, recaptioned
from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.runs.run import Run, best_epoch
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import loop
from vrcda_tf.training.objectives import CrossEntropy
from vrcda_tf.training.reward import Reward

XE = ("--model=updown", "--scst_epochs=0")


def recaption(data, folder, change):
    """A data folder of the same pictures, with each caption passed through `change(caption, split)`."""
    return recaptioned(data, folder, lambda i: ([change(c, i.split) for c in i.captions], i.split))


def ids_of(run, caption):
    """With the end, for a caption whose words are one piece each."""
    return [*(run.vocabulary.ids[f"▁{word}"] for word in caption.split()), 0]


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


def test_the_validation_loss_is_that_of_the_references(tiny_run):
    run = tiny_run()
    data, model = run.open_data(), run.load_model("latest")
    [images] = pipeline.in_order(data, "val", 100)
    ids = tf.ragged.constant([[ids_of(run, c) for c in image.captions] for image in data.images("val")])
    expected = -np.sum(model(images.regions, images.mask, ids.to_tensor())) / len(ids.flat_values)
    assert run.history()[-1]["validation_loss"] == pytest.approx(expected, rel=1e-4)


def test_the_time_left_does_not_count_the_compiling(vrcda, tiny_data, tmp_path, monkeypatch, no_steps):
    def clock():
        return 3600 * bool(no_steps.calls) + 60 * len(no_steps.calls)

    monkeypatch.setattr(loop, "time", types.SimpleNamespace(monotonic=clock))
    said = vrcda(*command(tiny_data, tmp_path / "run", *XE, "--xe_epochs=3")).err
    assert re.findall(r" s; (\d+) min left", said) == ["16", "8"]


def test_everything_works_on_another_file_system(vrcda, tiny_data, unbroken, tmp_path):
    folder = f"ram://{tmp_path.name}"
    flags = f"--encoder={tiny_data.encoder.file}", "--shard_size=24", f"--out_dir={folder}/data"
    vrcda("prepare", f"--annotations={tiny_data.images_dir}/captions.csv", *flags)
    for more in (["--scst_epochs=0"], []):
        vrcda(*command(DataFolder.open(f"{folder}/data"), f"{folder}/run", *BOTH_PHASES, *more))
    assert_same(f"{folder}/run", unbroken(*BOTH_PHASES))
    assert "CIDEr" in vrcda("evaluate", f"--run_dir={folder}/run", "--nojava").out


def test_words_and_their_frequencies_come_from_the_training_split(
    vrcda, tiny_data, tmp_path, monkeypatch, no_steps
):
    seen, of = [], Reward.of
    monkeypatch.setattr(Reward, "of", lambda references: seen.append(references) or of(references))
    data = recaption(tiny_data, tmp_path, lambda c, split: c if split == "train" else f"{c} secret")
    vrcda(*command(data, tmp_path / "run", *BOTH_PHASES, "--xe_epochs=1"))
    vocabulary = Run.open(tmp_path / "run").vocabulary
    assert "secret" not in vocabulary.folded
    captions = vocabulary.decode(seen[0].to_tensor()).numpy().astype(str).tolist()
    assert captions == [list(image.captions) for image in data.images("train")]


def test_init_from_keeps_what_was_learnt_and_adds_new_words(vrcda, tiny_data, tiny_run, tmp_path, request):
    source = tiny_run()
    request.getfixturevalue("no_steps")  # Only now, since the source must really be trained.
    data = recaption(tiny_data, tmp_path, lambda caption, _: caption.replace("square", "box"))
    flags = f"--init_from={source.path}", "--xe_epochs=1", "--scst_epochs=0"
    vrcda(*command(data, tmp_path / "run", *flags))
    run = Run.open(tmp_path / "run")
    assert run.vocabulary.words == (*source.vocabulary.words, "▁box", "x")
    images = next(iter(pipeline.in_order(data, "val", 8)))
    captions = tf.constant([[ids_of(source, "a large red circle")]] * 8)
    np.testing.assert_allclose(*(x.load_model()(*images[:2], captions) for x in (run, source)), atol=1e-4)


@pytest.mark.parametrize("tied", [False, True])
def test_init_from_can_add_a_context_pass(vrcda, tiny_data, tmp_path, no_steps, tied):
    flags = "--xe_epochs=1", "--scst_epochs=0", f"--tie_embeddings={tied}"
    vrcda(*command(tiny_data, tmp_path / "first", "--model=vrcda_pa", *flags))
    data = recaption(tiny_data, tmp_path, lambda caption, _: caption.replace("square", "box"))
    flags = *flags, f"--init_from={tmp_path / 'first'}", "--seed=1"
    vrcda(*command(data, tmp_path / "second", "--model=vrcda", *flags))
    first, second = (Run.open(tmp_path / name) for name in ("first", "second"))
    regions, mask, _ = next(iter(pipeline.in_order(data, "val", 8)))
    captions = tf.constant([[ids_of(first, "a large red circle")]] * 8)
    before, after = (
        model.teacher_force(model.prepare(regions, mask), captions)
        for model in (first.load_model(), second.load_model())
    )
    np.testing.assert_allclose(after["first_pass_log_prob"], before["log_prob"], atol=1e-4)
    assert not np.allclose(after["log_prob"], before["log_prob"], atol=1e-4)
    arrays = second.read_weights()
    np.testing.assert_equal(arrays["logits2/bias"], arrays["logits1/bias"])

    said = vrcda(*command(data, tmp_path / "other", "--model=vrcda_gc", *flags), status=1).err
    assert "was trained with --model=vrcda_pa, not vrcda_gc" in said


def test_patience_ends_a_phase(vrcda, tiny_data, tmp_path, no_steps):
    vrcda(*command(tiny_data, tmp_path, *XE, "--xe_epochs=9", "--patience=2"))
    assert [row["epoch"] for row in Run.open(tmp_path).history()] == [1, 2, 3]


def test_a_shut_gate_is_reported_once(vrcda, tiny_data, tmp_path, no_steps):
    for beta, warnings in ((0.002, 0), (2e-7, 1)):
        no_steps.totals = {"beta": beta}
        said = vrcda(*command(tiny_data, tmp_path / str(beta), "--xe_epochs=2", "--scst_epochs=0")).err
        assert said.count("the gate has shut") == warnings
        assert Run.open(tmp_path / str(beta)).history()[0]["beta"] == pytest.approx(beta)


def test_no_caption_and_no_image_sets_the_shape_of_a_batch(vrcda, tiny_data, tmp_path, no_steps):
    first, second = tiny_data.images("train")[:2]
    odd = {first.name: ["a red circle " * 1500], second.name: [f"circle number {n}" for n in range(400)]}
    data = recaptioned(tiny_data, tmp_path, lambda i: (odd.get(i.name, i.captions), i.split))
    vrcda(*command(data, tmp_path / "run", *BOTH_PHASES, "--xe_epochs=1", "--tokenizer=ptb"))
    assert [batch.captions.shape for batch in no_steps.calls[::8]] == [(8, 5, 11), (8, 10, 46)]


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
    caption = "一个红色的logo在左边。"
    data = recaption(tiny_data, tmp_path, lambda *_: caption)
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


def test_training_on_keeps_a_users_file_among_the_results(vrcda, tiny_data, tmp_path, no_steps):
    vrcda(*command(tiny_data, tmp_path, *XE, "--xe_epochs=1"))
    vrcda("evaluate", f"--run_dir={tmp_path}", "--nojava")
    (tmp_path / "results/notes.json").write_text("{}")
    no_steps.cider = 0.9
    vrcda(*command(tiny_data, tmp_path, *XE, "--xe_epochs=2"))
    assert [path.name for path in (tmp_path / "results").iterdir()] == ["notes.json"]


def test_validating_on_the_first_models_training_photos_is_warned_of(vrcda, tiny_data, tmp_path, no_steps):
    vrcda(*command(tiny_data, tmp_path / "first", *XE, "--xe_epochs=1"))
    swapped = {"train": "val", "val": "train", "test": "test"}
    data = recaptioned(tiny_data, tmp_path / "swapped", lambda image: (image.captions, swapped[image.split]))
    for name, folder in {"same": tiny_data, "other": data}.items():
        flags = *XE, "--xe_epochs=1", f"--init_from={tmp_path / 'first'}"
        said = vrcda(*command(folder, tmp_path / name, *flags)).err
        assert ("chosen on seen photos" in said) == (name == "other")


def test_without_a_terminal_it_gives_its_plan_and_a_line_a_minute(
    vrcda, tiny_data, tmp_path, monkeypatch, no_steps
):
    monkeypatch.setattr(loop, "time", types.SimpleNamespace(monotonic=lambda: 25 * len(no_steps.calls)))
    said = vrcda(*command(tiny_data, tmp_path, *XE, "--xe_epochs=1")).err
    assert "updown at width 24 will learn" in said and re.findall(r"xe step (\d) of 8", said) == ["3", "6"]


def test_captions_of_emoji_alone_get_a_validation_score(vrcda, tiny_data, tmp_path):
    data = recaption(tiny_data, tmp_path, lambda caption, _: "🔴 ⭕" if "circle" in caption else "🟥 🔺")
    vrcda(*command(data, tmp_path / "run", *XE, "--xe_epochs=3"))
    assert best_epoch(Run.open(tmp_path / "run").history())["CIDEr"] > 0.5
