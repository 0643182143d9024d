import pathlib
import subprocess
import sys
import time

import pytest
from pycocoevalcap.spice import spice

from tests.evaluation import scenes
from tfrecords_tools.io.errors import UserError
from vrcda_tf.evaluation import java, metrics

CAPTIONS, REFERENCES = scenes.captions(5, 0.3), scenes.references(5)
BROKEN = {
    "echo 'Error: no heap' >&2; exit 3": "status 3 (Error: no heap)",
    "kill -9 $$": "status -9",
    "exit 0": "lines with 0",
    "cat; echo one more": "lines with",
    "sleep 600": "silent for 0.5 s",
    "head -n 1; sleep 600": "silent for 0.5 s",
}


def assert_only_java_is_lost(scores, name, cause):
    assert scores.metrics == pytest.approx(metrics.score(CAPTIONS, REFERENCES, java=False).metrics)
    assert scores.notes[0].startswith(f"{name} is left out")
    assert cause in scores.notes[0]


@scenes.needs_java
def test_no_character_shifts_other_captions():
    odd = [f"a{chr(code)}b {chr(code)}" for code in [*range(0x3100), 0xD83D, 0xFEFF, 0xFFFF, 0x1F436]]
    odd += ["\r\n", "", '<a href="x', 'y">', "<b c='", "'>", "<!-- x", "y -->", "5", "1/2", "a -", "&#10;"]
    lines = java.tokenize([caption for text in odd for caption in (text, "Two dogs run.")] + ["", ""])
    assert lines[1:-2:2] == ["two dogs run"] * len(odd)
    assert lines[2 * ord("\r")] == "a b"


def test_missing_java_costs_meteor_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    scores = metrics.score(CAPTIONS, REFERENCES)
    assert_only_java_is_lost(scores, "METEOR", "no `java`")
    assert scores.tokenizer == "ptb"


def test_java_that_cannot_start_costs_meteor_alone(tmp_path, monkeypatch):
    scenes.install_java(tmp_path, monkeypatch, "")
    (tmp_path / "java").write_bytes(b"\0 for another CPU")
    assert_only_java_is_lost(metrics.score(CAPTIONS, REFERENCES), "METEOR", "could not start")


@pytest.mark.parametrize(("script", "cause"), BROKEN.items())
def test_broken_java_costs_meteor_alone(script, cause, tmp_path, monkeypatch):
    scenes.install_java(tmp_path, monkeypatch, script)
    if "sleep" in script:
        monkeypatch.setenv("VRCDA_JAVA_TIMEOUT", "0.5")
    scores = metrics.score(CAPTIONS, REFERENCES)
    assert_only_java_is_lost(scores, "METEOR", cause)
    assert scores.tokenizer == "ptb"


@scenes.needs_java
@pytest.mark.parametrize(("script", "cause"), [("exit 1", "status 1"), ("exec cat", "counts were due")])
def test_broken_meteor_keeps_the_official_tokenizer(script, cause, tmp_path, monkeypatch):
    scenes.install_java(
        tmp_path, monkeypatch, f'case "$*" in *meteor-1.5*) {script};; esac; exec {scenes.JAVA} "$@"'
    )
    scores = metrics.score(CAPTIONS, REFERENCES)
    assert_only_java_is_lost(scores, "METEOR", cause)
    assert scores.tokenizer == "stanford-ptb"


def test_a_stalled_java_leaves_no_child_behind(tmp_path, monkeypatch):
    scenes.install_java(
        tmp_path, monkeypatch, f"while :; do echo >> {tmp_path}/beats; sleep 0.05; done & wait"
    )
    monkeypatch.setenv("VRCDA_JAVA_TIMEOUT", "1")
    with pytest.raises(java.JavaError, match="silent"):
        java.tokenize(["a dog"])
    beats = (tmp_path / "beats").read_text()
    time.sleep(0.3)
    assert (tmp_path / "beats").read_text() == beats


def test_a_slow_java_that_keeps_answering_is_waited_for(tmp_path, monkeypatch):
    scenes.install_java(tmp_path, monkeypatch, 'while read line; do echo "$line"; sleep 0.1; done')
    monkeypatch.setenv("VRCDA_JAVA_TIMEOUT", "2")
    assert java.tokenize(["a dog"] * 25) == ["a dog"] * 25


def test_a_time_out_that_is_no_number(tmp_path, monkeypatch):
    scenes.install_java(tmp_path, monkeypatch, "cat")
    monkeypatch.setenv("VRCDA_JAVA_TIMEOUT", "5m")
    with pytest.raises(UserError, match="number of seconds"):
        java.tokenize(["a dog"])


@pytest.fixture
def corenlp_download(tmp_path, monkeypatch):
    """Lets child processes see pycocoevalcap's SPICE wrapper with a stand-in for its download."""
    package = tmp_path / "pycocoevalcap" / "spice"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "spice.py").symlink_to(pathlib.Path(spice.__file__))
    download = package / "get_stanford_models.py"
    download.write_text("def get_stanford_models(): print('Progress', end='')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    where = "import pycocoevalcap.spice.get_stanford_models as m; print(m.__file__)"
    assert subprocess.check_output([sys.executable, "-B", "-P", "-c", where], text=True).strip() == str(
        download
    )
    return download


def test_spice_is_read_from_pycocoevalcap(corenlp_download, tmp_path, monkeypatch, capsys):
    (tmp_path / "jar.py").write_text(
        "import json, sys\n"
        "images = json.load(open(sys.argv[4]))[::-1]\n"
        "found = [{**i, 'scores': {'All': {'f': len(i['test']) / 100}}} for i in images]\n"
        "json.dump(found, open(sys.argv[8], 'w'))\n"
    )
    scenes.install_java(tmp_path, monkeypatch, f'exec {sys.executable} {tmp_path}/jar.py "$@"')
    scores = metrics.score({"b": "Dog.", 7: "a cat"}, {"b": ["a dog"], 7: ["a cat"]}, java=False, spice=True)
    assert scores.per_image["SPICE"] == {"b": 0.03, 7: 0.05}
    assert scores.metrics["SPICE"] == pytest.approx(0.04)
    assert "downloads Stanford CoreNLP" in capsys.readouterr().err


def test_failed_spice_loses_no_other_score(corenlp_download, tmp_path, monkeypatch):
    scenes.install_java(tmp_path, monkeypatch, "exit 1")
    assert_only_java_is_lost(metrics.score(CAPTIONS, REFERENCES, java=False, spice=True), "SPICE", "status 1")
    corenlp_download.write_text("def get_stanford_models(): raise OSError('no network')")
    scores = metrics.score(CAPTIONS, REFERENCES, java=False, spice=True)
    assert_only_java_is_lost(scores, "SPICE", "OSError: no network")


@pytest.mark.parametrize(("version", "fits"), [("1.7.0_80", False), ("1.8.0_392", True), ("17.0.9", False)])
def test_javas_version_is_checked_before_spice_downloads(
    version, fits, corenlp_download, tmp_path, monkeypatch
):
    scenes.install_java(tmp_path, monkeypatch, f"echo 'openjdk version \"{version}\" 2023-10-17' >&2")
    corenlp_download.write_text("def get_stanford_models(): raise OSError('the download began')")
    scores = metrics.score(CAPTIONS, REFERENCES, java=False, spice=True)
    assert_only_java_is_lost(scores, "SPICE", "the download began" if fits else "needs Java 8 to 14")
