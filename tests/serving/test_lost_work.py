"""Nothing that a user has made is lost, mixed with another model's work, or given away."""

import json
import os
import shutil

import filelock
import httpx
import pytest

import vrcda_tf
from tests.serving.conftest import serving
from tests.serving.test_bulk import folder, read  # noqa: F401
from vrcda_tf.exporting import deployment
from vrcda_tf.inference.bulk.job import PartialResults
from vrcda_tf.serving.versions import Versions


def after_the_first_row(monkeypatch, action):
    add, actions = PartialResults.add, [action]
    monkeypatch.setattr(PartialResults, "add", lambda *row: (add(*row), actions and actions.pop()()))


@pytest.mark.usefixtures("loaded", "folder")
class TestJobs:
    def test_only_an_unchanged_file_is_replaced(self, vrcda, tmp_path):
        vrcda("caption", "--out=a.csv", "photos/0.png")
        vrcda("caption", "--out=a.csv", "photos/1.png")
        (tmp_path / "a.csv").write_text(corrected := "image,caption,log_prob\nphotos/1.png,Mine.,-1\n")
        assert "as it is now" in vrcda("caption", "--out=a.csv", "photos/2.png", status=1).err
        assert (tmp_path / "a.csv").read_text() == corrected

    def test_a_mistyped_path_leaves_a_finished_file_and_a_stopped_job(self, vrcda, tmp_path):
        vrcda("caption", "--out=a.csv", "photos")
        (tmp_path / "b.csv.partial").write_text('{"settings": {}}\n')
        for out in "a.csv", "b.csv":
            printed = vrcda("caption", f"--out={out}", "--sidecars", "photos/0.png", "fotos", status=1)
            assert "do not exist: 1 (fotos)" in printed.err
        assert len(read("a.csv")) == len(os.listdir("photos")) == 8
        assert sorted(os.listdir()) == ["a.csv", "b.csv.partial", "photos"]

    @pytest.mark.parametrize("out", ["a.csv", "a.json", "a.jsonl"])
    def test_a_photo_that_now_fails_keeps_its_caption(self, out, vrcda, tmp_path):
        command = "caption", f"--out={out}", "photos"
        (tmp_path / "photos/never.jpg").write_text("junk")
        for _ in range(2):
            assert "8 of 9 images to" in vrcda(*command, status=1).err
        os.rename("photos/3.png", "away.png")
        os.symlink("unplugged/3.png", "photos/3.png")
        assert "now fail: 1 (photos/3.png)" in vrcda(*command, status=1).err and len(read(out)) == 8
        os.replace("away.png", "photos/3.png")
        assert "7 of 9 images are done" in vrcda(*command, status=1).err and len(read(out)) == 8

    @pytest.mark.parametrize("name", ["a.csv", "a.csv.partial", "a.csv.partial.lock"])
    def test_a_users_file_at_any_of_a_jobs_paths_stays(self, name, vrcda, tmp_path):
        (tmp_path / name).write_text("mine")
        assert "did not write it" in vrcda("caption", "--out=a.csv", "photos", status=1).err
        assert (tmp_path / name).read_text() == "mine"

    def test_photos_that_vanish_leave_both_files(self, vrcda, monkeypatch, expected):
        command = "caption", "--out=a.csv", "--batch_size=2", "photos"
        vrcda(*command)
        after_the_first_row(monkeypatch, lambda: os.rename("photos", "away"))
        assert "has gone" in vrcda(*command, status=1).err and len(read("a.csv")) == 8
        os.rename("away", "photos")
        assert "2 of 8 images are done" in vrcda(*command).err
        assert [row["caption"] for row in read("a.csv")] == expected

    def test_a_second_job_on_one_file_is_refused(self, vrcda):
        with filelock.FileLock("a.csv.partial.lock"):
            assert "Another job" in vrcda("caption", "--out=a.csv", "photos", status=1).err
        vrcda("caption", "--out=a.csv", "photos")
        assert sorted(os.listdir()) == ["a.csv", "photos"]

    def test_a_job_stops_when_its_server_changes_version(self, vrcda, monkeypatch, url, versions):
        newer = versions.current._replace(number=2)
        after_the_first_row(monkeypatch, lambda: monkeypatch.setattr(versions, "current", newer))
        command = "caption", f"--server={url}", "--out=a.csv", "--batch_size=2", "photos"
        assert "changed its model" in vrcda(*command, status=1).err
        assert "another model" in vrcda(*command, status=1).err and not os.path.exists("a.csv")

    def test_a_long_name_and_a_namesake_get_their_own_sidecars(self, vrcda, tmp_path, expected):
        os.rename("photos/1.png", f"photos/{'x' * 220}.png")
        vrcda("caption", "--sidecars", "photos")
        shutil.copy2("photos/2.png", "photos/0.jpg")
        assert "Wrote 1 text file." in vrcda("caption", "--sidecars", "photos").err
        written = [
            (tmp_path / f"photos/{name}.txt").read_text().strip() for name in ("0", "x" * 220, "0.jpg")
        ]
        assert written == expected[:3]


def test_a_served_version_may_be_overwritten_or_replaced(
    litert_dir, feature_export, photos, expected, tmp_path
):
    served = shutil.copytree(litert_dir, tmp_path / "served")
    versions = Versions(served, {})
    (served / "1/model.tflite").write_bytes(b"half")
    versions.refresh(str(served))
    assert vrcda_tf.Model.of(versions.current.servable).caption(photos[0]) == expected[0]
    shutil.rmtree(served)
    shutil.copytree(feature_export, served)
    shutil.copytree(served / "1", served / "2", ignore=shutil.ignore_patterns("*.pb"))
    versions.refresh(str(served))
    assert (versions.current.number, versions.current.servable.takes_photos) == (1, False)
    assert "damaged" in (statuses := json.dumps(versions.statuses())) and str(tmp_path) not in statuses


def test_another_host_or_origin_is_refused(versions):
    with serving(versions, allowed_hosts=["proxy.example"]) as url:
        for name, value, status in [
            ("Host", "other.example", 403),
            ("Origin", "http://other.example", 403),
            ("Origin", "http://127.0.0.1:1", 403),
            ("Origin", "null", 403),
            ("Origin", url, 200),
            ("Host", "localhost:80", 200),
            ("Host", "proxy.example", 200),
            ("Origin", "https://proxy.example", 200),
        ]:
            assert httpx.get(f"{url}/health", headers={name: value}).status_code == status, value


def test_an_export_names_no_folder(export_dir, run):
    assert os.path.dirname(run.path) not in (export_dir / "1/assets.extra/export.json").read_text()


def test_requests_of_features_are_never_split(export_dir, feature_export, tmp_path):
    shutil.copy(export_dir / "batching.config", tmp_path)
    deployment.write_configs(str(tmp_path), takes_photos=False)
    for one in feature_export, tmp_path:
        config = (one / "batching.config").read_text()
        assert "pad_variable" in config and "splitting" not in config and "max_execution" not in config
