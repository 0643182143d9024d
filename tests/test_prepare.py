import base64
import json
import shutil
import signal
import subprocess
import sys
import uuid

import keras
import numpy as np
import pyarrow
import pytest
import tensorflow as tf
from PIL import Image
from pyarrow import parquet

from tests import photo_set
from tests.encoders import picture
from tfrecords_tools.io import process
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.prepare import from_photos
from tfrecords_tools.records import pipeline, schema, writer
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.runs.like import with_encoder_of


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VRCDA_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def flags(tmp_path):
    return photo_set.write(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def prepare(vrcda, flags, out):
    """Runs `prepare` on the photos. Later flags win."""
    return lambda *more, status=0: vrcda("prepare", *flags, f"--out_dir={out}", *more, status=status)


def rows_of(number):
    return np.random.default_rng(number).random((2 + number % 3, 6), np.float32)


def write_tsv(path, numbers):
    def row(number):
        regions = rows_of(number)
        boxes = np.tile(np.float32([0, 10, 100, 50]), (len(regions), 1))
        arrays = (base64.b64encode(array.tobytes()).decode() for array in (boxes, regions))
        return "\t".join([str(100 + number), "200", "100", str(len(regions)), *arrays]) + "\n"

    path.write_text("".join(map(row, numbers)))


@pytest.fixture
def imports(vrcda, flags, out, tmp_path):
    """Runs `prepare` on a TSV of features."""
    write_tsv(tmp_path / "f.tsv", reversed(range(13)))
    fixed = [flags[0], f"--features={tmp_path / 'f.tsv'}", "--shard_size=3", f"--out_dir={out}"]
    return lambda *more, status=0: vrcda("prepare", *fixed, *more, status=status)


@pytest.fixture(params=["prepare", "imports"])
def either(request):
    return request.getfixturevalue(request.param)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def records(folder, split):
    """The regions [views, R, C] of each name."""
    parsed = tf.data.TFRecordDataset(DataFolder.open(folder).shards(split)).map(schema.parse)
    return {row["name"].decode(): row["regions"] for row in parsed.as_numpy_iterator()}


def test_each_record_holds_its_own_photo_and_captions(prepare, out, tmp_path):
    assert "8 train, 3 val, 2 test images" in prepare("--batch_size=2", "--grid=2").out
    data = DataFolder.open(out)
    assert (data.regions, data.channels, data.images_dir) == (4, 3, str(tmp_path / "photos"))
    assert data.shard_lengths == {"train": [3, 3, 2], "val": [3], "test": [2]}
    for split in data.splits:
        (batch,) = pipeline.in_order(data, split, 100)
        for image, regions in zip(data.images(split), batch.regions, strict=True):
            number = image.id - 100
            assert (split, image.captions) == (
                photo_set.SPLITS[number],
                (f"Photo {number}, as typed.", "一张照片"),
            )
            np.testing.assert_allclose(regions, [photo_set.colour(number)] * 4, atol=0.01)


def test_imported_features_come_back_through_the_pipeline(imports, out):
    imports()
    data = DataFolder.open(out)
    assert (data.encoder, data.regions, data.channels, data.splits) == (None, 4, 6, ("train", "val", "test"))
    (batch,) = pipeline.in_order(data, "train", 100)
    assert sorted(image.id for image in data.images("train")) == list(range(100, 108))
    for image, regions, mask, boxes in zip(data.images("train"), *batch, strict=True):
        np.testing.assert_array_equal(regions[mask], rows_of(image.id - 100).astype(np.float16))
        np.testing.assert_allclose(boxes[0], [0, 0.1, 0.5, 0.5])


def test_images_without_features_are_named_and_counted(imports, tmp_path):
    write_tsv(tmp_path / "f.tsv", range(1, 13))
    printed = imports()
    assert "Skipped 1 captioned image without features" in printed.out and "0.png" in printed.err


@pytest.mark.parametrize("numbers", [range(13), range(12, 7, -1)])
def test_other_features_do_not_overwrite_a_folder(imports, out, tmp_path, numbers):
    imports()
    before = contents(out)
    write_tsv(tmp_path / "f.tsv", numbers)
    assert "other features" in imports(status=1).err
    assert contents(out) == before


def test_features_of_other_images_leave_no_folder(imports, out, tmp_path):
    write_tsv(tmp_path / "f.tsv", [500])
    assert "none of the captioned images" in imports(status=1).err
    assert not out.exists()


def test_real_bottom_up_features(vrcda, shared, out):
    folder = shared / "bottom_up"
    vrcda(
        "prepare",
        f"--annotations={folder}/npz_captions.jsonl",
        f"--features={folder}/npz",
        f"--out_dir={out}",
    )
    stored = {name: x for split in DataFolder.open(out).splits for name, x in records(out, split).items()}
    assert [regions.shape for regions in stored.values()] == [(1, 36, 2048)] * 8


def test_an_interrupted_job_resumes_at_the_last_whole_shard(either, out, tmp_path, monkeypatch):
    either(f"--out_dir={tmp_path / 'straight'}")
    serialize, budget = schema.serialize, iter(range(7))

    def interrupted(*arguments):
        if next(budget, None) is None:
            raise KeyboardInterrupt
        return serialize(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(schema, "serialize", interrupted)
        either(status=130)
    with pytest.raises(UserError, match="is unfinished"):
        DataFolder.open(out)
    whole = {path: path.stat().st_ino for path in out.glob("*.tfrecord")}
    assert whole
    either()
    assert contents(out) == contents(tmp_path / "straight")
    assert whole == {path: path.stat().st_ino for path in whole}


def test_jobs_share_the_shards(either, out, tmp_path):
    either(f"--out_dir={tmp_path / 'alone'}")
    assert "4 of 5 shards are left" in either("--jobs=3", "--job=2").err
    assert "2 of 5 shards are left" in either("--jobs=3", "--job=0").err
    assert "8 train" in either("--jobs=3", "--job=1").out
    assert contents(out) == contents(tmp_path / "alone")


@pytest.mark.slow
def test_killed_and_simultaneous_processes(prepare, flags, out, tmp_path):
    prepare(f"--out_dir={tmp_path / 'alone'}")
    arguments = ["prepare", *flags, f"--out_dir={out}"]
    dying = (
        "import os; from tfrecords_tools.records import writer; from vrcda_tf.cli.main import main;"
        "writer.FolderWriter.install = lambda *_: os.kill(os.getpid(), 9); main()"
    )
    assert subprocess.run([sys.executable, "-c", dying, *arguments]).returncode == -signal.SIGKILL
    assert list(out.glob("*.unfinished"))
    command = [sys.executable, "-m", "vrcda_tf", *arguments, "--jobs=2"]
    jobs = [subprocess.Popen([*command, f"--job={job}"]) for job in range(2)]
    assert [job.wait() for job in jobs] == [0, 0]
    assert contents(out) == contents(tmp_path / "alone")


def test_a_job_survives_another_finishing_its_shard(prepare, out):
    prepare()
    before = contents(out)
    (out / "train-00000.tfrecord").unlink()
    with writer.ShardWriter(writer.FolderWriter(str(out)), ("train", 0)) as late:
        prepare()
        late.commit()
    assert contents(out) == before


def test_a_job_that_finishes_first_leaves_anothers_work_alone(prepare, out):
    prepare()
    with writer.ShardWriter(writer.FolderWriter(str(out)), ("train", 1)):
        prepare("--jobs=2", "--job=0")
        assert list(out.glob("train-00001.*.unfinished"))


def test_deleted_and_cut_files_are_written_again(either, out):
    either()
    before = contents(out)
    (out / "train-00001.tfrecord").unlink()
    (out / "val-00000.tfrecord").write_bytes(before["val-00000.tfrecord"][:-1])
    (out / "receipts" / "test-00000.tfrecord.json").write_bytes(b"")
    (out / "train.json").unlink()
    either()
    assert contents(out) == before


def test_unreadable_photos_are_named_counted_and_tried_again(prepare, out, tmp_path):
    photos = shutil.copytree(tmp_path / "photos", tmp_path / "spoilt")
    (photos / "0.png").unlink()
    (photos / "1.png").write_bytes(b"")
    (photos / "11.png").write_text("<html>Not found</html>")
    (photos / "12.png").write_bytes(picture.saved(picture.draw(), "JPEG")[:2000])
    for _ in range(2):
        printed = prepare(f"--images={photos}", "--allow_missing_splits")
        assert "6 train, 3 val images" in printed.out and "Skipped 4 captioned images" in printed.out
        for name, cause in {"0": "not in", "1": "empty", "11": "not a JPEG", "12": "cut off"}.items():
            (line,) = (line for line in printed.err.splitlines() if f"Skipped {name}.png:" in line)
            assert cause in line
    prepare()
    prepare(f"--out_dir={tmp_path / 'clean'}")
    assert contents(out) == contents(tmp_path / "clean")


def test_a_split_without_a_photo_is_refused_before_encoding(prepare, out, tmp_path):
    for number in (8, 9, 10):
        (tmp_path / "photos" / f"{number}.png").unlink()
    assert "None of the 3 val photos can be read" in prepare(status=1).err
    assert not out.exists()


def test_a_split_without_features_leaves_the_folder_unfinished(imports, out, tmp_path):
    write_tsv(tmp_path / "f.tsv", range(11))
    assert "none of the test images" in imports(status=1).err
    with pytest.raises(UserError, match="is unfinished"):
        DataFolder.open(out)
    assert "8 train, 3 val images" in imports("--allow_missing_splits").out


def test_a_replaced_photo_gets_new_features_and_a_deleted_one_keeps_its_own(prepare, out, tmp_path):
    prepare()
    before = DataFolder.open(out)
    replaced, deleted = (before.images("train")[place] for place in (1, 4))
    Image.new("RGB", (24, 20), (1, 2, 3)).save(tmp_path / "photos" / replaced.name)
    (tmp_path / "photos" / deleted.name).unlink()
    printed = prepare().err
    assert f"{replaced.name} has changed" in printed and "4 of 5 shards are already whole" in printed
    stored = records(out, "train")
    np.testing.assert_allclose(stored[replaced.name][0, 0], [1, 2, 3], atol=0.01)
    np.testing.assert_allclose(stored[deleted.name][0, 0], photo_set.colour(deleted.id - 100), atol=0.01)
    assert DataFolder.open(out).fingerprint != before.fingerprint


def test_the_same_records_in_other_splits_have_another_fingerprint(imports, tmp_path):
    write_tsv(tmp_path / "f.tsv", range(13))
    captions = json.loads((tmp_path / "captions.json").read_text())
    fingerprints = set()
    for train, val in [(13, 0), (0, 13), (0, 0), (9, 4), (9, 0), (9, 3), (6, 6), (6, 3)]:
        for number, image in enumerate(captions["images"]):
            image["split"] = "train" if number < train else "val" if number < train + val else "test"
        (tmp_path / "captions.json").write_text(json.dumps(captions))
        imports(f"--out_dir={tmp_path}/{train}-{val}", "--val_fraction=0")
        fingerprints.add(DataFolder.open(tmp_path / f"{train}-{val}").fingerprint)
    assert len(fingerprints) == 8


def test_a_folder_keeps_to_one_precision(prepare, out):
    printed = prepare("--encoder_precision=int8", "--jobs=2", "--job=0")
    assert "in int8 on the CPU" in printed.err
    assert "--encoder_precision was int8, now float32" in prepare(status=1).err
    prepare("--encoder_precision=int8")
    assert DataFolder.open(out).encoder_precision == "int8"
    np.testing.assert_allclose(records(out, "val")["9.png"][0], [photo_set.colour(9)] * 16, atol=0.1)


def test_a_folder_of_the_first_release_resumes_in_float32(prepare, out):
    prepare()
    for path in (out / "plan.json", out / "manifest.json", *(out / "receipts").iterdir()):
        stored = json.loads(path.read_text())
        stored.pop("encoder_precision", None)
        if "photos" in stored:
            stored["first_photo"] = stored.pop("photos")[0]
        if "fingerprint" in stored:
            stored["fingerprint"] = "as its runs know it"
        path.write_text(json.dumps(stored))
    assert DataFolder.open(out).encoder_precision == "float32"
    assert "was float32, now int8" in prepare("--encoder_precision=int8", status=1).err
    (out / "val-00000.tfrecord").unlink()
    printed = prepare().err
    assert "4 of 5 shards are already whole" in printed and "only the first photo of each" in printed
    assert DataFolder.open(out).fingerprint == "as its runs know it"


def test_photos_inside_parquet_are_read_in_their_own_order(vrcda, flags, out, tmp_path):
    rows = [
        {
            "image": {"bytes": (tmp_path / f"photos/{n}.png").read_bytes(), "path": f"{n}.png"},
            "caption": "a colour",
        }
        for n in range(13)
    ]
    arguments = [
        f"--annotations={tmp_path}/train.parquet",
        *flags[2:],
        f"--out_dir={out}",
        "--val_fraction=0",
        "--test_fraction=0",
    ]
    for row_group_size in (2, 13):
        parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "train.parquet", row_group_size)
        vrcda("prepare", *arguments)
        stored = records(out, "train")
        assert len(stored) == 13
        for name, regions in stored.items():
            np.testing.assert_allclose(regions[0, 0], photo_set.colour(int(name[:-4])), atol=0.01)
    assert list(stored) == [f"{n}.png" for n in range(13)]


@pytest.mark.parametrize(("many", "has_int8"), [(1, True), (1, False), (1000, True)])
def test_int8_is_suggested_for_many_photos_on_a_cpu_that_gains(prepare, monkeypatch, many, has_int8):
    monkeypatch.setattr(from_photos, "_MANY_PHOTOS", many)
    monkeypatch.setattr(process, "cpu_has_int8", lambda: has_int8)
    assert ("--encoder_precision=int8" in prepare().err) == (many == 1 and has_int8)


def test_like_takes_the_encoder_and_grid_of_another_folder(vrcda, prepare, flags, out, tmp_path):
    prepare("--grid=2")
    (tmp_path / "means.keras").unlink()
    like = ["prepare", *flags[:2], f"--out_dir={tmp_path / 'like'}"]
    assert "Leave out --grid" in vrcda(*like, f"--like={out}", "--grid=3", status=1).err
    assert "names no encoder" in vrcda(*like, f"--like={tmp_path}", status=1).err
    assert "does not exist" in vrcda(*like, "--like=shiped", status=1).err
    vrcda(*like, f"--like={out}")
    assert DataFolder.open(tmp_path / "like").encoder == DataFolder.open(out).encoder
    assert with_encoder_of("shipped", {}) == {"encoder": "siglip_base", "grid": 7, "image_size": None}


def test_paths_may_start_at_home_and_hold_odd_characters(vrcda, tmp_path, monkeypatch):
    name = "exp [v1], 100% *{a}? é"
    (tmp_path / name).mkdir()
    flags = [flag.replace(str(tmp_path), "~") for flag in photo_set.write(tmp_path / name)]
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    vrcda("prepare", *flags, f"--out_dir=~/{name}/data")
    assert "5 of 5 shards" in vrcda("prepare", *flags, f"--out_dir=~/{name}/data").err
    assert len(records(f"~/{name}/data", "train")) == 8
    assert not (tmp_path / "~").exists()


def test_control_characters_in_a_name_do_not_reach_the_terminal(prepare, tmp_path):
    captions = tmp_path / "captions.json"
    captions.write_text(captions.read_text().replace('"3.png"', r'"3\u001b[2J\n.png"'))
    printed = prepare().err
    assert r"Skipped 3\x1b[2J\n.png" in printed and "\x1b[2J" not in printed


def test_a_shard_with_no_readable_photo_does_not_stop_reading(prepare, out, tmp_path):
    (tmp_path / "photos" / "3.png").unlink()
    prepare("--shard_size=1")
    (batch,) = pipeline.in_order(DataFolder.open(out), "train", 100)
    assert len(batch.regions) == 7


def test_photos_beside_their_captions_need_no_images_flag(vrcda, flags, out, tmp_path):
    for photo in list((tmp_path / "photos").iterdir()):
        photo.with_suffix(".txt").write_text("a plain colour")
    vrcda("prepare", f"--annotations={tmp_path / 'photos'}", flags[2], f"--out_dir={out}")
    data = DataFolder.open(out)
    assert (sum(map(sum, data.shard_lengths.values())), data.images_dir) == (13, str(tmp_path / "photos"))


def test_a_path_cannot_lead_outside_the_photos(prepare, tmp_path):
    captions = tmp_path / "captions.json"
    captions.write_text(captions.read_text().replace('"3.png"', '"../3.png"'))
    shutil.move(tmp_path / "photos" / "3.png", tmp_path)
    printed = prepare()
    assert "7 train" in printed.out and "leads outside" in printed.err


def test_other_settings_or_photos_do_not_overwrite_a_folder(prepare, imports, out, tmp_path):
    prepare()
    before = contents(out)
    for flag, cause in {
        "--grid=2": "--grid was not given, now 2",
        "--views=2": "--views was 1, now 2",
        "--shard_size=4": "--shard_size was 3, now 4",
        "--encoder=resnet18": "now resnet18",
    }.items():
        assert cause in prepare(flag, status=1).err
    assert "now imported features" in imports(status=1).err
    for path in (tmp_path / "photos").iterdir():
        Image.new("RGB", (9, 9)).save(path)
    assert "other photos" in prepare(status=1).err
    captions = tmp_path / "captions.json"
    captions.write_text(captions.read_text().replace("as typed", "retyped"))
    assert "other images, captions or splits" in prepare(status=1).err
    assert contents(out) == before


def test_a_folder_that_holds_something_else_is_left_alone(either, out):
    out.mkdir()
    (out / "thesis.tex").write_text("mine")
    assert "holds other files (thesis.tex)" in either(status=1).err
    assert "is a file" in either(f"--out_dir={out / 'thesis.tex'}", status=1).err
    assert contents(out) == {"thesis.tex": b"mine"}
    with pytest.raises(UserError, match="not a data folder"):
        DataFolder.open(out)


def test_mistakes_are_explained_and_leave_no_folder(prepare, imports, out, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.keras").write_text("no model")
    for flag, cause in {
        f"--annotations={tmp_path}/absent.json": "absent.json does not exist",
        f"--images={tmp_path}/absent": "absent is not a folder",
        f"--images={tmp_path}/empty": "None of the 13 photos",
        "--encoder=resnet": "one of resnet18, resnet50",
        f"--encoder={tmp_path}/absent.keras": "absent.keras does not exist",
        f"--encoder={tmp_path}/text.keras": "Keras cannot load",
        "--features=f.tsv": "--images is for photos",
        "--grid=5": "finer than",
        "--grid=0": "1 or more",
        "--image_size=32": "16 x 16 pixels only",
        "--views=0": "from 1 to 32",
        "--shard_size=0": "from 1 to",
        "--jobs=2": "its own --job",
        "--job=1": "its own --job",
        "--out_dir=nowhere://data": "cannot open",
    }.items():
        assert cause in prepare(flag, status=1).err
    assert "absent.tsv does not exist" in imports(f"--features={tmp_path}/absent.tsv", status=1).err
    assert not out.exists()


def test_an_encoder_that_returns_nan_is_refused(prepare, tmp_path):
    model = keras.saving.load_model(tmp_path / "means.keras")
    model.set_weights([np.eye(3), np.full(3, np.nan)])
    model.save(tmp_path / "means.keras")
    assert "returns NaN" in prepare(status=1).err


def test_training_photos_get_the_same_views_in_any_batch(prepare, out, tmp_path):
    picture.draw().save(tmp_path / "photos" / "0.png")
    prepare("--views=3")
    prepare("--views=3", "--batch_size=1", f"--out_dir={tmp_path / 'singly'}")
    prepare(f"--out_dir={tmp_path / 'plain'}")
    assert contents(out) == contents(tmp_path / "singly")
    views = records(out, "train")["0.png"]
    assert DataFolder.open(out).views == len({view.tobytes() for view in views}) == 3
    np.testing.assert_array_equal(views[:1], records(tmp_path / "plain", "train")["0.png"])
    assert records(out, "val")["8.png"].shape == (1, 16, 3)


def test_everything_can_lie_on_another_file_system(vrcda, prepare, out, tmp_path):
    prepare()
    ram = f"ram://{uuid.uuid4().hex}"
    tf.io.gfile.makedirs(f"{ram}/photos")
    for path in (tmp_path / "captions.json", tmp_path / "means.keras", *(tmp_path / "photos").iterdir()):
        tf.io.gfile.copy(path, f"{ram}/{path.relative_to(tmp_path)}")
    flags = [f"--annotations={ram}/captions.json", f"--images={ram}/photos", f"--encoder={ram}/means.keras"]
    flags += ["--shard_size=3", f"--out_dir={ram}/data"]
    vrcda("prepare", *flags)
    tf.io.gfile.remove(f"{ram}/data/train-00000.tfrecord")
    assert "4 of 5 shards are already whole" in vrcda("prepare", *flags).err
    data = DataFolder.open(f"{ram}/data")
    assert (data.fingerprint, data.images_dir) == (DataFolder.open(out).fingerprint, f"{ram}/photos")
    np.testing.assert_equal(records(data.path, "train"), records(out, "train"))


def test_tensorflow_datasets_reads_a_data_folder(either, out):
    import tensorflow_datasets as tfds

    either()
    builder = tfds.builder_from_directory(out)
    assert {name: split.num_examples for name, split in builder.info.splits.items()} == {
        "train": 8,
        "val": 3,
        "test": 2,
    }
    rows = list(tfds.as_numpy(builder.as_dataset("train")))
    np.testing.assert_equal({row["name"].decode(): row["regions"] for row in rows}, records(out, "train"))
    assert rows[0]["captions"][1].decode() == "一张照片"


def test_a_folder_from_a_newer_release_is_refused(imports, out):
    imports()
    manifest = json.loads((out / "manifest.json").read_text())
    (out / "manifest.json").write_text(json.dumps({**manifest, "format_version": 99}))
    with pytest.raises(UserError, match="newer vrcda"):
        DataFolder.open(out)


@pytest.mark.parametrize("name", ["train.json", "features.json", "dataset_info.json", "manifest.json"])
def test_a_users_file_in_a_begun_folder_is_not_replaced(imports, out, name):
    imports("--jobs=2", "--job=0")
    (out / name).write_text(own := '[{"name": "0.png", "caption": "Mine."}]')
    assert f"{name} would be replaced" in imports(status=1).err
    assert (out / name).read_text() == own


def test_another_programs_plan_does_not_make_a_folder_ours(imports, out):
    out.mkdir()
    (out / "plan.json").write_text('{"format_version": 1, "steps": []}')
    assert "holds other files (plan.json)" in imports(status=1).err
    assert [path.name for path in out.iterdir()] == ["plan.json"]


def test_too_few_validation_photos_are_named_before_encoding(prepare):
    said = prepare().err
    assert 0 <= said.find("With 3 validation photos") < said.find("Encoding with")


def test_a_folder_that_was_drawn_by_the_earlier_default_keeps_its_splits(imports, out, tmp_path):
    (tmp_path / "c.csv").write_text("".join(f"{100 + n}.jpg,A dog\n" for n in range(300)))
    write_tsv(tmp_path / "f.tsv", range(300))
    flags = f"--annotations={tmp_path / 'c.csv'}", "--shard_size=256"
    assert "240 train, 30 val" in imports(*flags, "--val_fraction=0.1").out
    plan = json.loads((out / "plan.json").read_text())
    del plan["min_validation_photos"]
    (out / "plan.json").write_text(json.dumps(plan))
    assert "240 train, 30 val" in imports(*flags).out
    assert "220 train, 50 val" in imports(*flags, f"--out_dir={tmp_path / 'new'}").out
