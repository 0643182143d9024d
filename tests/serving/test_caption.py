"""`vrcda caption`, from a run, an ensemble and an export."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import vrcda_tf
from tests.serving import odd_photos
from tests.serving.runs import untrained
from tfrecords_tools import encoders
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference import loading
from vrcda_tf.inference.predictor import Predictor


def lines(printed):
    return [json.loads(line) for line in printed.out.splitlines()]


def test_a_run_gives_the_captions_of_its_records_without_its_data_folder(vrcda, run, photos, expected):
    assert not os.path.exists(run.data_dir)
    printed = vrcda("caption", f"--model_dir={run.path}", "--batch_size=3", *photos)
    assert printed.out.splitlines() == [
        f"{p}\t{caption}" for p, caption in zip(photos, expected, strict=True)
    ]


def test_an_export_decodes_anew_with_other_options(vrcda, run, export_dir, photos, expected, evaluated):
    flags = "--beam_size=6", "--n_best=2", "--length_penalty=1", "--block_repeats", "--mu=3"
    found = lines(vrcda("caption", f"--model_dir={export_dir}", "--json", *flags, *photos))
    wanted = evaluated(run, beam_size=6, n_best=2, length_penalty=1, block_repeats=True, mu=3)
    assert [line["captions"] for line in found] == wanted
    assert [line["caption"] for line in found] == [best for best, _ in wanted] != expected


@pytest.mark.parametrize(
    ("stored", "given", "wanted"),
    [
        ({"beam_size": 5, "prefix": "a"}, {}, {"beam_size": 5, "prefix": "a"}),
        ({"n_best": 3, "prefix": "a"}, {"beam_size": 1}, {"beam_size": 1, "prefix": "a"}),
        ({"top_p": 0.9, "n_best": 2}, {"beam_size": 5}, {"beam_size": 5, "n_best": 2}),
        ({"top_p": 0.9}, {"seed": 1}, {"top_p": 0.9, "seed": 1}),
        ({"beam_size": 4, "groups": 2}, {"beam_size": 6}, {"beam_size": 6, "groups": 2}),
        ({"beam_size": 4, "groups": 2}, {"beam_size": 3}, {"beam_size": 3}),
    ],
)
def test_an_exports_options_stay_unless_they_stand_in_the_way(stored, given, wanted):
    assert loading._changed(Decoding(**stored), given) == Decoding(**wanted)


def test_runs_with_a_comma_between_are_an_ensemble(vrcda, run, photos, expected, evaluated, tmp_path):
    other = untrained(tmp_path, run.encoder, "updown", seed=1)
    found = lines(vrcda("caption", f"--model_dir={run.path},{other.path}", "--json", *photos))
    assert [line["caption"] for line in found] == [best for [best] in evaluated(run, other)] != expected


@pytest.mark.parametrize("where", ["here", "on a server"])
@pytest.mark.parametrize("named", ["one by one", "by their folder"])
def test_odd_photos_are_captioned_and_bad_ones_named(where, named, vrcda, loaded, url, model, tmp_path):
    for name, (content, _) in (odd_photos.GOOD | odd_photos.BAD).items():
        (tmp_path / name).write_bytes(content)
    paths = sorted(tmp_path.iterdir()) if named == "one by one" else [tmp_path]
    (tmp_path / "notes.txt").write_text("Not a photo, and not named.")
    flag = "--model_dir=export" if where == "here" else f"--server={url}"
    printed = vrcda("caption", flag, "--json", "--batch_size=4", *paths, tmp_path / "absent.jpg", status=1)

    found = {os.path.basename(line.pop("image")): line for line in lines(printed)}
    assert found.pop("absent.jpg") == {"error": "The file does not exist."}
    for name, (_, cause) in odd_photos.BAD.items():
        assert cause in found.pop(name)["error"]
    assert found == {name: {"caption": model.caption(plain)} for name, (_, plain) in odd_photos.GOOD.items()}
    assert "Skipped 5 of 14 photos" in printed.err
    assert ("Passed over" in printed.err and ".txt" in printed.err) == (named == "by their folder")


def test_without_json_a_bad_photo_goes_to_standard_error(vrcda, loaded, photos, expected):
    printed = vrcda("caption", "--model_dir=export", "absent.jpg", photos[0], status=1)
    assert printed.out == f"{photos[0]}\t{expected[0]}\n"
    assert printed.err.startswith("absent.jpg: The file does not exist.")


def test_a_file_name_that_is_not_utf8_costs_no_other_photo(vrcda, loaded, photos, expected, tmp_path):
    shutil.copy(photos[0], tmp_path / os.fsdecode(b"caf\xe9.png"))
    shutil.copy(photos[1], tmp_path / "tea.png")
    found = lines(vrcda("caption", "--model_dir=export", "--json", tmp_path))
    assert [line["caption"] for line in found] == expected[:2]
    assert os.path.exists(found[0]["image"])


def test_no_control_character_in_a_name_reaches_the_terminal(vrcda, loaded, photos, tmp_path):
    names = ["\x1b[2Jgood\x9b\n.png", "\x1b]0;bad\x07\u202e.png"]
    shutil.copy(photos[0], tmp_path / names[0])
    (tmp_path / names[1]).write_text("junk")
    for flags in [], ["--json"], [f"--annotations={tmp_path / names[1]}x"]:
        printed = vrcda("caption", *flags, tmp_path, status=1)
        assert "x1b" in printed.err or "u001b" in printed.out
        assert all(char.isprintable() or char in "\t\n" for char in printed.out + printed.err)
    assert [
        os.path.basename(line["image"]) for line in lines(vrcda("caption", "--json", tmp_path, status=1))
    ] == names


def test_lower_precision_gives_the_captions_of_its_own_features(run, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("VRCDA_CACHE", str(tmp_path))
    turned, upright = odd_photos.GOOD["turned.png"]
    encoder = encoders.load(run.encoder, "int8")
    regions, _ = encoder.encode(np.stack([encoder.read(photos[0].read_bytes()), encoder.read(upright)]))
    predictor = Predictor.of([run], Decoding())
    wanted = predictor.captions(regions, np.ones(regions.shape[:2], bool))
    model = vrcda_tf.Model.of(loading.load(run.path, {}, encoder_precision="int8"))
    before, error, after = model.ranked([photos[0], b"junk", turned])
    [first], [last] = before.n_best, after.n_best
    assert [first[0].encode(), last[0].encode()] == wanted["captions"].numpy()[:, 0].tolist()
    assert [first[1], last[1]] == pytest.approx(wanted["log_probs"].numpy()[:, 0], abs=1e-4)
    assert "not a JPEG" in str(error)


def test_a_model_of_imported_features_refuses_a_photo(
    vrcda, feature_run, feature_export, feature_url, photos
):
    for flag in f"--model_dir={feature_run.path}", f"--model_dir={feature_export}", f"--server={feature_url}":
        printed = vrcda("caption", flag, *photos, status=1)
        assert "trained on imported features" in printed.err and not printed.out


def test_mistakes_are_named(vrcda, run, export_dir, url, photos, tmp_path):
    damaged = shutil.copytree(export_dir / "1", tmp_path / "damaged")
    (damaged / "saved_model.pb").write_bytes((damaged / "saved_model.pb").read_bytes()[:1000])
    for flags, cause in {
        ("--model_dir=",): "--model_dir is empty",
        ("--checkpoint=xe",): "one set of weights",
        ("--model_dir=absent",): "absent does not exist",
        (f"--model_dir={tmp_path}",): "neither a run folder nor a finished export",
        (f"--model_dir={photos[0]}",): "neither a run folder nor a finished export",
        (f"--model_dir={damaged}",): "is damaged",
        (f"--model_dir={export_dir}", "--checkpoint=xe"): "one set of weights",
        (f"--model_dir={export_dir}", "--beam_size=0"): "--beam_size must be from 1",
        (f"--model_dir={export_dir}", "--n_best=4"): "needs a --beam_size as large",
        (f"--model_dir={export_dir}", "--encoder_precision=int8"): "give the run folder",
        (f"--model_dir={run.path},{export_dir}",): "is not a run folder",
        (f"--model_dir={run.path}", "--batch_size=0"): "--batch_size must be from 1",
        (f"--server={url}", "--beam_size=5"): "--beam_size cannot be used with --server",
        ("--server=ftp://localhost",): "is not a server's address",
    }.items():
        assert cause in vrcda("caption", *flags, photos[0], status=1).err
    assert "Name the photos" in vrcda("caption", f"--model_dir={run.path}", status=1).err
    with pytest.raises(vrcda_tf.UserError, match="Try beam_size"):
        vrcda_tf.load(run.path, beamsize=2)


@pytest.mark.slow
def test_a_fresh_process_prints_the_captions_and_nothing_else(export_dir, photos, expected):
    command = [sys.executable, "-m", "vrcda_tf", "caption", f"--model_dir={export_dir}", "--json", *photos]
    done = subprocess.run(command, capture_output=True, text=True)
    assert [json.loads(line)["caption"] for line in done.stdout.splitlines()] == expected
    assert (done.returncode, done.stderr) == (0, "")
