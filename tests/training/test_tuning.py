"""Fine-tuning the encoder, from `prepare --store_pixels` to the exports."""

import dataclasses
import itertools
import json
import pathlib
import re
import shutil
import signal

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import Image

import vrcda_tf
from tests.training import runs
from tfrecords_tools.encoders import EncoderSpec, views
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.records import pipeline
from vrcda_tf import scenes
from vrcda_tf.cli.main import main
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.runs import tuned_encoder
from vrcda_tf.runs.run import Run

SIDE = 24
TUNED = (*runs.BOTH_PHASES, "--xe_epochs=6", "--tune_encoder=2", "--encoder_learning_rate=0.02")


def make_encoder(path):
    """Three blocks: a stem, and two residual ones with batch normalization. It is saved frozen."""
    keras.utils.set_random_seed(0)
    images = keras.Input((SIDE, SIDE, 3))
    x = keras.layers.Conv2D(12, 8, 8, name="stem")(keras.layers.Rescaling(1 / 128, -1.9)(images))
    for name in ("middle", "last"):
        branch = keras.layers.Conv2D(12, 1, activation="tanh", name=name)(x)
        x = x + keras.layers.BatchNormalization(moving_mean_initializer="random_normal")(branch)
    model = keras.Model(images, x)
    model.trainable = False
    model.save(path)
    return path


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Data folders of the same scenes, with and without their pixels."""
    folder = tmp_path_factory.mktemp("pixels")
    captions, encoder = scenes.draw(folder / "photos", 80), make_encoder(folder / "own.keras")
    return {
        stored: vrcda_tf.prepare(captions, folder / str(stored), encoder=encoder, store_pixels=stored)
        for stored in (True, False)
    }


@pytest.fixture(scope="module")
def data(prepared):
    return prepared[True]


@pytest.fixture(scope="module")
def tuned(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned") / "run"
    assert main(runs.command(data, folder, *TUNED)) == 0
    return Run.open(folder)


def photo_paths(data, split="test"):
    return [pathlib.Path(data.images_dir, image.name) for image in data.images(split)]


def by_layer(arrays):
    """The stored encoder weights, as {layer: [kernel, bias]}."""
    layers = itertools.groupby(arrays.items(), lambda item: item[0].split("/")[2])
    return {layer: [array for _, array in items] for layer, items in layers}


def keras_regions(run, checkpoint, pixels):
    """The regions by Keras alone: the saved model, with the run's arrays put into its layers by name."""
    model = keras.saving.load_model(run.encoder.file)
    for layer, arrays in by_layer(tuned_encoder.weights(run, checkpoint)).items():
        model.get_layer(layer).set_weights(arrays)
    return model(pixels).numpy().reshape(len(pixels), -1, 12)


def test_the_records_hold_the_resized_photos_beside_the_same_features(prepared):
    data, plain = prepared[True], prepared[False]
    assert (data.pixel_size, plain.pixel_size) == ((SIDE, SIDE), None)
    [pixels] = pipeline.pixels_in_order(data, "test", 100)
    for stored, path in zip(pixels.numpy(), photo_paths(data), strict=True):
        bands = [band.convert("F").resize((SIDE, SIDE)) for band in Image.open(path).split()]
        np.testing.assert_allclose(stored, np.stack(bands, -1).clip(0, 255), atol=0.51)
    [one], [other] = (pipeline.in_order(folder, "test", 100) for folder in (data, plain))
    np.testing.assert_array_equal(one.regions, other.regions)
    [first] = tfds.builder_from_directory(data.path).as_dataset("test").take(1)
    np.testing.assert_array_equal(first["pixels"], pixels[0])


def test_pixels_are_part_of_a_folders_plan(prepared):
    plain = prepared[False]
    captions = pathlib.Path(plain.images_dir, "captions.csv")
    with pytest.raises(UserError, match="--store_pixels was False, now True"):
        vrcda_tf.prepare(captions, plain.path, encoder=plain.encoder.file, store_pixels=True)
    with pytest.raises(UserError, match="--store_pixels is for photos"):
        vrcda_tf.prepare(captions, "unused", features="a.tsv", store_pixels=True)


def test_augmentation_follows_from_the_seed_and_the_step(data):
    captions = tf.ragged.constant([[[2 + n, 0]] for n in range(64)])

    def batches(augment, seed=0, first_step=0, **parts):
        examples = pipeline.TrainingSet([data], captions, pixels=True, augment=augment)
        found = [*examples.batches(64, seed, first_step, **parts).take(2)]
        return [(batch.captions.numpy()[:, 0, 0] - 2, batch.pixels.numpy()) for batch in found]

    def in_order(batch):
        return batch[1][np.argsort(batch[0])]

    augment = views.Augmentation((SIDE, SIDE), mirror=True)
    [stored] = pipeline.pixels_in_order(data, "train", 64)
    first, second = batches(augment)
    np.testing.assert_array_equal(in_order(batches(None)[0]), stored)
    np.testing.assert_array_equal(batches(augment, first_step=1)[0][1], second[1])
    np.testing.assert_array_equal(batches(augment, parts=2, wanted_parts=[1])[0][1], first[1][32:])
    for other in (stored.numpy(), in_order(second), in_order(batches(augment, seed=1)[0])):
        assert (in_order(first) != other).any((1, 2, 3)).all()


def test_only_the_last_blocks_learn_in_each_phase_and_batch_normalization_does_not(tuned):
    pretrained = keras.saving.load_model(tuned.encoder.file)
    after_xe, after_scst = (by_layer(tuned_encoder.weights(tuned, phase)) for phase in ("xe", "scst"))
    assert [*after_xe] == ["middle", "last"]
    for layer in after_xe:
        stages = pretrained.get_layer(layer).get_weights(), after_xe[layer], after_scst[layer]
        for start, first, second in zip(*stages, strict=True):
            assert abs(first - start).max() > 0.01 and abs(second - first).max() > 0.01


def test_the_encoders_update_is_its_own_rate_times_the_gradient_through_keras(vrcda, data, tmp_path):
    """One step of plain SGD on all 64 photos, with the decoder held still."""
    flags = [*runs.STILL, "--batch_size=64", "--learning_rate=0", "--clip_norm=0", "--label_smoothing=0"]
    flags += ["--weight_decay=0", "--tune_encoder=1", "--encoder_learning_rate=0.5", "--noaugment"]
    vrcda(*runs.command(data, tmp_path, *flags))
    run = Run.open(tmp_path)
    encoder, decoder = keras.saving.load_model(run.encoder.file), run.load_model()
    captions = [run.vocabulary.tokenize(list(image.captions)) for image in data.images("train")]
    ids = tf.ragged.constant([[run.vocabulary.encode(words) for words in own] for own in captions])
    [pixels], kernel = pipeline.pixels_in_order(data, "train", 64), encoder.get_layer("last").kernel.value
    with tf.GradientTape() as tape:
        regions = tf.reshape(encoder(pixels), [64, 9, 12])
        loss = -tf.reduce_mean(decoder(regions, tf.ones([64, 9], bool), ids.to_tensor(shape=[64, 3, 11])))
    step = 0.5 * tape.gradient(loss, kernel).numpy()
    assert abs(step).max() > 1e-3
    np.testing.assert_allclose(
        by_layer(tuned_encoder.weights(run, "best"))["last"][0], kernel - step, atol=1e-5
    )


@pytest.mark.parametrize("checkpoint", ["xe", "scst"])
def test_a_split_is_read_through_the_checkpoints_own_encoder(data, tuned, checkpoint):
    [images] = Predictor.of([tuned], Decoding(), checkpoint).read(data, "test", 100)
    [pixels], [stored] = pipeline.pixels_in_order(data, "test", 100), pipeline.in_order(data, "test", 100)
    np.testing.assert_allclose(images.regions, keras_regions(tuned, checkpoint, pixels), atol=5e-3)
    assert abs(images.regions - stored.regions).numpy().max() > 0.5


def test_every_route_uses_the_tuned_encoder(vrcda, data, tuned, tmp_path):
    photos, predictor = photo_paths(data), Predictor.of([tuned], Decoding())
    [pixels], [stored] = pipeline.pixels_in_order(data, "test", 100), pipeline.in_order(data, "test", 100)
    right, wrong = (
        predictor.captions(np.float16(regions), stored.mask)
        for regions in (keras_regions(tuned, "best", pixels), stored.regions)
    )
    captions, log_probs = [row[0].decode() for row in right["captions"].numpy()], right["log_probs"][:, 0]
    assert (right["captions"] != wrong["captions"]).numpy().any()

    vrcda_tf.evaluate(tuned, results=tmp_path / "results.json", java=False)
    written = {row["image_id"]: row["caption"] for row in json.loads((tmp_path / "results.json").read_text())}
    assert [written[image.id] for image in data.images("test")] == captions

    exports = [
        vrcda_tf.export(tuned, tmp_path / kind, format=kind, encoder_precision="float32").path
        for kind in ("saved_model", "litert")
    ]
    for place in (tuned, *exports):
        model = vrcda_tf.load(place)
        found = [ranked.n_best[0] for ranked in model.ranked(photos)]
        assert [caption for caption, _ in found] == captions
        np.testing.assert_allclose([log_prob for _, log_prob in found], log_probs, atol=0.01)
        with pytest.raises(UserError, match="no stored features fit"):
            model.caption_features(stored.regions[0].numpy())
    assert {*tf.saved_model.load(exports[0]).signatures} == {"serving_default", "details"}
    with pytest.raises(UserError, match="fine-tuned encoder in float32 only"):
        vrcda_tf.load(exports[0], encoder_precision="int8")

    vrcda("report", f"--run_dir={tuned.path}", f"--out={tmp_path / 'report.html'}", "--nojava")
    page = (tmp_path / "report.html").read_text()
    assert "fine-tuned keras-" in page and all(caption in page for caption in captions)


@pytest.mark.slow
def test_each_checkpoints_encoder_has_its_own_int8_copy(data, tuned):
    from tfrecords_tools import encoders

    [pixels] = pipeline.pixels_in_order(data, "test", 100)
    for checkpoint in ("xe", "scst"):
        int8 = encoders.load(tuned.encoder, "int8", tuned_encoder.weights(tuned, checkpoint))
        np.testing.assert_allclose(
            int8.encode(pixels)[0], keras_regions(tuned, checkpoint, pixels), atol=0.05
        )


def test_data_without_pixels_is_refused_with_the_remedy(vrcda, prepared, tuned, tmp_path):
    plain, run_dir = prepared[False], f"--run_dir={tuned.path}"
    for command in (
        runs.command(plain, tmp_path / "new", *TUNED),
        runs.command(plain, tmp_path / "new", f"--init_from={tuned.path}"),
        ["evaluate", run_dir, f"--data_dir={plain.path}"],
        ["report", run_dir, f"--data_dir={plain.path}", f"--out={tmp_path / 'report.html'}"],
    ):
        assert "with --store_pixels and a new --out_dir" in vrcda(*command, status=1).err
    assert not [*tmp_path.iterdir()]
    like = vrcda_tf.prepare(pathlib.Path(plain.images_dir, "captions.csv"), tmp_path / "like", like=tuned)
    assert like.fingerprint == prepared[True].fingerprint


def test_other_mistakes_are_named_and_write_nothing(vrcda, data, tuned, tmp_path):
    too_many = runs.command(data, tmp_path / "new", "--tune_encoder=4")
    assert "more than this encoder's 3 blocks" in vrcda(*too_many, status=1).err
    assert not [*tmp_path.iterdir()]
    changed = runs.command(data, tuned.path, *TUNED, "--tune_encoder=1")
    assert "trained with --tune_encoder=2, not 1" in vrcda(*changed, status=1).err
    with pytest.raises(UserError, match="the runs of an ensemble share one"):
        vrcda_tf.load([tuned, tuned])
    with pytest.raises(UserError, match=r"do not fit its run\.json"):
        tuned_encoder.weights(dataclasses.replace(tuned, tuned_blocks=3), "best")

    other = shutil.copytree(data.path, tmp_path / "other")
    EncoderSpec("detr").save(str(other))
    with pytest.raises(UserError, match="detr cannot be fine-tuned"):
        vrcda_tf.train(other, tmp_path / "new", tune_encoder=1)
    manifest = other / "manifest.json"
    manifest.write_text(re.sub(r'"encoder": ".*?"', '"encoder": null', manifest.read_text()))
    with pytest.raises(UserError, match="no encoder to fine-tune"):
        vrcda_tf.train(other, tmp_path / "new", tune_encoder=1)


@pytest.mark.parametrize(
    ("blocks", "learning"),
    [
        (1, ["last"]),
        *(pytest.param(*x, marks=pytest.mark.slow) for x in [(0, []), (3, ["stem", "middle", "last"])]),
    ],
)
def test_a_run_from_a_tuned_one_keeps_its_blocks(vrcda, data, tuned, tmp_path, blocks, learning):
    flags = f"--init_from={tuned.path}", "--xe_epochs=1", "--scst_epochs=0", f"--tune_encoder={blocks}"
    vrcda(*runs.command(data, tmp_path, *flags))
    stem = keras.saving.load_model(tuned.encoder.file).get_layer("stem").get_weights()
    before = {"stem": stem} | by_layer(tuned_encoder.weights(tuned, "best"))
    after = by_layer(tuned_encoder.weights(Run.open(tmp_path), "best"))
    moved = {layer: abs(arrays[0] - before[layer][0]).max() for layer, arrays in after.items()}
    assert len(after) == max(blocks, 2) and max(moved.values()) < 0.01
    assert [layer for layer, distance in moved.items() if distance] == learning


@pytest.mark.slow
def test_it_resumes_to_the_same_weights_after_a_kill_in_each_phase(data, tuned, tmp_path):
    for step in (9, 51):
        process = runs.start(runs.command(data, tmp_path, *TUNED))
        runs.wait_until(lambda step=step: runs.saved_step(tmp_path) >= step, process)
        process.kill()
        runs.finish(process, -signal.SIGKILL)
    assert "Resuming" in runs.finish(runs.start(runs.command(data, tmp_path, *TUNED)))
    runs.assert_same(tmp_path, tuned)


@pytest.mark.slow
def test_two_devices_tune_as_one_does_under_xla(vrcda, prepared, data, tmp_path):
    """Both start from a run on stored features."""
    vrcda(*runs.command(prepared[False], tmp_path / "frozen", *runs.STILL))
    flags = [*runs.STILL, f"--init_from={tmp_path / 'frozen'}", "--scst_epochs=1", "--xla"]
    flags += ["--tune_encoder=3", "--encoder_learning_rate=0.05"]
    two = runs.start(
        runs.command(data, tmp_path / "two", *flags, "--strategy=mirrored"), "tests.training.two_devices"
    )
    vrcda(*runs.command(data, tmp_path / "one", *flags, "--accumulate=2"))
    assert "as 2 replicas" in runs.finish(two)
    runs.assert_same(tmp_path / "two", Run.open(tmp_path / "one"), 1e-4)
    stem = keras.saving.load_model(data.encoder.file).get_layer("stem").kernel.numpy()
    assert (
        abs(by_layer(tuned_encoder.weights(Run.open(tmp_path / "two"), "xe"))["stem"][0] - stem).max() > 1e-3
    )


@pytest.mark.slow
def test_the_steps_trace_under_tpu_strategy_in_bfloat16(data):
    printed = runs.finish(runs.start([data.path, "updown", "2"], "tests.training.stub_tpu"))
    found = json.loads(printed.splitlines()[-1])
    assert found["policy"] == "mixed_bfloat16" and "Conv2D" in found["validation"]
    assert all("Conv2DBackpropFilter" in found[phase] for phase in ("xe", "scst"))
