"""The trained model in the package, and every way to it."""

import json
import pathlib
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import vrcda_tf
from experiments import everyday
from experiments.shipped.drawing import Drawer
from experiments.shipped.making import MAX_BYTES, ship
from tests.serving.conftest import serving
from tests.serving.runs import untrained
from tfrecords_tools.text.word_lists import FUNCTION_WORDS
from vrcda_tf.naming.lexicon import Lexicon
from vrcda_tf.runs import photo_keys, recipes, shipped
from vrcda_tf.runs.run import Run
from vrcda_tf.serving.versions import Versions

FILES = [
    path
    for path in pathlib.Path(shipped.FOLDER).iterdir()
    if path.suffix in (".json", ".npz", ".npy", ".tsv")
]


@pytest.fixture(scope="module")
def photos(shared, siglip):
    """Sixteen of Flickr8k's validation photos."""
    names = (shared / "flickr8k/Flickr_8k.devImages.txt").read_text().split()[:16]
    return [shared / "flickr8k/images" / name for name in names]


@pytest.fixture(scope="module")
def model(siglip):
    return vrcda_tf.load()


def test_it_is_a_small_vrcda_that_names_no_folder():
    run = Run.open("shipped")
    assert sum(path.stat().st_size for path in FILES) <= MAX_BYTES
    assert (run.config.model, run.data_dir, run.training.init_from) == ("vrcda_pa", "", None)
    assert run.vocabulary.has_pieces and run.config.style_names == ["everyday", "coco"]
    assert run.recipes == {"shipped": json.loads(json.dumps(recipes.read("shipped")))}


def test_it_captions_real_photos_when_no_model_is_named(vrcda, shared, photos, tmp_path):
    (tmp_path / "found.jsonl").write_text(vrcda("caption", "--json", *photos).out)
    files = f"--results={tmp_path / 'found.jsonl'}", f"--references={shared / 'flickr8k/Flickr8k.token.txt'}"
    assert json.loads(vrcda("score", *files, "--nojava", "--json").out)["CIDEr"] > 0.5


def test_its_gate_is_open_and_higher_for_function_words(model, photos):
    gates = {True: [], False: []}
    for caption in model.describe(photos[:4]):
        for word, beta in zip(caption.words, caption.beta, strict=True):
            gates[word.lower() in FUNCTION_WORDS].append(beta)
    assert np.mean(gates[True]) > max(0.05, 1.5 * np.mean(gates[False]))


def test_drawn_pictures_are_called_what_they_are(model):
    drawer = Drawer(7, None, [])
    drawer._words = ["sale", "today", "only", "open", "garden", "fresh", "bread"]
    for draw in (drawer.blank, drawer.noise, drawer.page, drawer.banner):
        pictures, _, subjects = zip(draw(), draw(), strict=True)
        assert all(subjects[0] in text or "text" in text for text in model.caption([*pictures]))


def test_a_dark_grey_photo_is_no_blank(model, photos):
    dark = [ImageEnhance.Brightness(Image.open(path).convert("L")).enhance(0.15) for path in photos[:4]]
    assert not any("blank" in text for text in model.caption(dark))


def test_a_listed_name_is_written_as_typed_and_only_where_it_is_seen(vrcda, shared, photos, tmp_path):
    (names := tmp_path / "names.txt").write_text("Shetland_Sheep-Dog\nBengal tiger\nthe Eiffel Tower\n")
    lines = (shared / "flickr8k/Flickr8k.token.txt").read_text().lower().splitlines()
    has_dog = [any(line.startswith(path.name) and "dog" in line for line in lines) for path in photos]
    rows = [*map(json.loads, vrcda("caption", "--json", f"--names={names}", *photos).out.splitlines())]
    written = np.array([" Shetland Sheep-Dog" in row["caption"] for row in rows])
    assert written.any() and np.array(has_dog)[written].all()
    assert not any(re.search("tiger|Eiffel", row["caption"]) for row in rows)


def test_it_knows_its_training_photos_by_their_bytes():
    keys = photo_keys.of_run(Run.open("shipped"))
    assert len(keys) > 10_000 and len(set(keys)) == len(keys)


def test_its_lexicon_has_none_of_the_unseen_names():
    unseen = {row["label"].lower() for row in everyday.read_list("pictures") if row["split"] == "unseen"}
    assert len(unseen) == 37 and unseen.isdisjoint(n.text.lower() for n in Lexicon.read(shipped.FOLDER).names)


def test_a_folder_of_the_same_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    untrained(tmp_path / "shipped", None, "updown")
    assert Run.open("shipped").config.model == "updown"


def test_a_run_that_starts_from_it_cannot_take_its_name(vrcda, tiny_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "--recipe=finetune", f"--data_dir={tiny_data.path}", "--run_dir=shipped"
    assert "Give a new --run_dir" in vrcda("train", *flags, status=1).err
    assert not (tmp_path / "shipped").exists()


def test_other_features_are_refused_with_the_flags_that_fit(vrcda, tiny_data, tmp_path):
    data = f"--data_dir={tiny_data.path}"
    for command in (
        ("train", "--init_from=shipped", data, f"--run_dir={tmp_path / 'run'}"),
        ("evaluate", "--run_dir=shipped", data),
        ("evaluate", "--run_dir=shipped"),
    ):
        assert "Prepare the data with --encoder=siglip_base and --grid=7" in vrcda(*command, status=1).err


def test_shipping_keeps_the_best_weights_and_cuts_the_tie_to_the_data(tmp_path):
    run = untrained(tmp_path / "run", None)
    ship(run, tmp_path / "out")
    copy = Run.open(tmp_path / "out")
    assert (copy.config, copy.vocabulary, copy.data_dir) == (run.config, run.vocabulary, "")
    np.testing.assert_equal(copy.read_weights(), {k: v.astype("f2") for k, v in run.read_weights().items()})


def test_compare_captions_the_other_runs_data_with_it(vrcda, tiny_run, tmp_path, monkeypatch):
    run = shutil.copytree(tiny_run().path, tmp_path / "run", ignore=shutil.ignore_patterns("results"))
    ship(Run.open(run), tmp_path / "package")
    for rounded in (tmp_path / "package").glob("*.npz"):  # float16 may flip a near tie between two captions.
        shutil.copy(rounded, run)
    monkeypatch.setattr(shipped, "FOLDER", str(tmp_path / "package"))
    systems = json.loads(vrcda("compare", "shipped", run, "--labels=a,b", "--nojava", "--json").out)[
        "systems"
    ]
    assert systems["a"]["CIDEr"] == pytest.approx(systems["b"]["CIDEr"])
    assert systems["a"]["CIDEr"] > 0.1  # Two scores of 0 would agree too.


@pytest.mark.slow
def test_the_api_the_export_and_the_server_agree_on_it(vrcda, photos, tmp_path):
    expected = vrcda_tf.load().caption(photos[:3])
    assert len(set(expected)) == 3
    vrcda("export", f"--export_dir={tmp_path}")
    assert vrcda_tf.load(tmp_path).caption(photos[:3]) == expected
    with serving(Versions(None, {})) as url, vrcda_tf.Client(url) as client:
        assert client.caption(photos[:3]) == expected


@pytest.mark.slow
def test_a_users_names_and_the_confidence_are_in_both_exports(photos, tmp_path):
    (names := tmp_path / "names.txt").write_text("Labrador puppy dog\nZipco skateboard\nShetland sheep-dog\n")
    expected = vrcda_tf.load(names=names).describe(photos)
    assert any("Shetland sheep-dog" in caption.text for caption in expected)
    for format in "saved_model", "litert":
        export = vrcda_tf.export(
            None, tmp_path / format, format=format, encoder_precision="float32", names=names
        )
        found = vrcda_tf.load(export).describe(photos)
        assert [(c.text, c.words) for c in found] == [(c.text, c.words) for c in expected]
        assert [c.confidence for c in found] == pytest.approx([c.confidence for c in expected], abs=0.02)


@pytest.mark.slow
def test_fine_tuning_it_beats_training_from_nothing(vrcda, shared, siglip, tmp_path):
    coco, data = shared / "coco", tmp_path / "data"
    train, test = (coco / f"annotations/captions_{part}2017.json" for part in ("train", "val"))
    source = f"--annotations=train={train},test={test}", "--val_fraction=0.2", f"--images={coco}"
    vrcda("prepare", *source, "--encoder=siglip_base", "--grid=7", f"--out_dir={data}")

    def cider(name, *flags):
        vrcda("train", f"--data_dir={data}", f"--run_dir={tmp_path / name}", *flags)
        scores = vrcda("evaluate", f"--run_dir={tmp_path / name}", "--nojava", "--json").out
        return json.loads(scores)["CIDEr"]

    fresh = cider("fresh", "--recipe=scratch", "--min_epoch_updates=0", "--xe_epochs=30", "--scst_epochs=0")
    assert cider("tuned", "--xe_epochs=3") > 1.5 * fresh
    before, after = (set(Run.open(run).vocabulary.words) for run in ("shipped", tmp_path / "tuned"))
    assert "dustpan" not in before and "▁dustpan" in after


@pytest.mark.slow
def test_the_wheel_holds_it(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "vrcda-demo")
    source = shutil.copytree(pathlib.Path(__file__).parents[1], tmp_path / "source", ignore=ignored)
    subprocess.run([sys.executable, "-m", "build", "--wheel", f"--outdir={tmp_path}", source], check=True)
    [wheel] = tmp_path.glob("*.whl")
    assert {f"vrcda_tf/runs/shipped/{path.name}" for path in FILES} <= set(zipfile.ZipFile(wheel).namelist())
