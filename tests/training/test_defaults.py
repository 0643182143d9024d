"""What `prepare` and `train` choose when the user does not."""

import csv
import dataclasses
import json
import pathlib
import re

import pytest

import vrcda_tf
from tests.test_as_typed import TYPED
from tfrecords_tools.encoders import EncoderSpec
from tfrecords_tools.prepare.settings import DEFAULT_ENCODER
from vrcda_tf.runs import shipped
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import defaults
from vrcda_tf.training.data import TrainingData

# A Flickr8k photo is of a kind if all its captions say so.
KINDS = ("snow", "surf", "bike|bicycle", "football", "basketball", "skateboard")


def test_prepare_defaults_to_the_shipped_models_encoder():
    assert EncoderSpec.read(shipped.FOLDER) == DEFAULT_ENCODER


def test_a_folder_that_is_resumed_keeps_its_encoder(tiny_data, tmp_path):
    source = pathlib.Path(tiny_data.images_dir, "captions.csv")
    first = vrcda_tf.prepare(source, tmp_path, encoder=tiny_data.encoder.file, grid=2, views=2)
    (tmp_path / "train-00000.tfrecord").unlink()
    again = vrcda_tf.prepare(source, tmp_path, views=2)
    assert (again.regions, again.fingerprint) == (4, first.fingerprint)
    assert json.loads((tmp_path / "plan.json").read_text())["mirror"] is Training().mirror is False


@pytest.mark.parametrize(
    ("encoder", "photos", "given", "recipe"),
    [
        (DEFAULT_ENCODER, 72, {}, "finetune"),
        (DEFAULT_ENCODER, 72, {"xe_epochs": 3}, "finetune"),
        (DEFAULT_ENCODER, 72, {"model": "transformer"}, "scratch"),
        (DEFAULT_ENCODER, defaults.MANY_PHOTOS, {}, "scratch"),
        (EncoderSpec("resnet18"), 72, {}, "scratch"),
    ],
)
def test_a_run_with_no_recipe_says_which_it_takes(tiny_data, capsys, encoder, photos, given, recipe):
    data = TrainingData((dataclasses.replace(tiny_data, encoder=encoder),), (1.0,))
    vars(data)["images_by_folder"] = [tiny_data.images("train")[:1] * photos]
    assert defaults.choose_recipe(data, given)[0] == recipe
    assert f"--recipe={recipe}" in capsys.readouterr().err


def test_small_data_gets_enough_updates(tiny_data, tmp_path, capsys, no_steps):
    vrcda_tf.train(tiny_data, tmp_path, model="updown", width=8, scst_epochs=0)
    said = capsys.readouterr().err
    assert "epochs of 100 steps" in said and "from scratch needs more" not in said


@pytest.mark.parametrize(("tokens", "smoothing"), [(16, 0.1), (200, 0.01)])
def test_a_long_caption_gets_no_more_smoothing_in_all_than_a_short_one(tokens, smoothing):
    assert Training().smoothing(tokens) == pytest.approx(smoothing)
    assert Training(label_smoothing=0.2).smoothing(tokens) == 0.2


@pytest.mark.slow
def test_the_quick_start_learns_a_catalogue_exactly(vrcda, shared, siglip, tmp_path):
    """Six kinds of scene with 15 photos each, and ten more of each that `prepare` never sees."""
    said = {}
    for line in (shared / "flickr8k/Flickr8k.token.txt").read_text().splitlines():
        said.setdefault(line.partition("#")[0], []).append(line.lower())
    rows, unseen = [("image", "caption")], {}
    for kind, caption in zip(KINDS, TYPED, strict=False):
        others = "|".join(other for other in KINDS if other != kind)
        names = [
            name
            for name, lines in said.items()
            if all(re.search(kind, line) and not re.search(others, line) for line in lines)
        ]
        rows += [(name, caption) for name in names[:15]]
        unseen |= {shared / "flickr8k/images" / name: caption for name in names[15:25]}
    with open(tmp_path / "captions.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    source = f"--annotations={tmp_path / 'captions.csv'}", f"--images={shared / 'flickr8k/images'}"
    vrcda("prepare", *source, f"--out_dir={tmp_path / 'data'}")
    vrcda("train", f"--data_dir={tmp_path / 'data'}", f"--run_dir={tmp_path / 'run'}")
    written = vrcda_tf.load(tmp_path / "run").caption([*unseen])
    right = sum(caption == typed for caption, typed in zip(written, unseen.values(), strict=True))
    print(f"{right} of {len(unseen)} captions are exact.")
    assert (len(rows), len(unseen)) == (91, 60) and right >= 0.9 * len(unseen)
