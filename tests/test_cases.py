"""Photos and results files in the shapes that people bring, with their right results."""

import json

import numpy as np
import pytest

from tfrecords_tools.encoders.pixels import decode


@pytest.fixture
def cases(shared):
    return shared.parent / "cases/failing"


@pytest.mark.parametrize(("colour", "background"), [("white", 0), ("black", 255)])
def test_a_drawing_on_a_clear_background_stands_out(shared, colour, background):
    [path] = shared.parent.glob(f"cases/*/white-on-clear/{colour}-bicycle.png")
    rgb = decode(path.read_bytes(), (64, 64))
    assert abs(np.median(rgb) - background) < 1 and np.ptp(rgb) > 200


@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize(
    ("pattern", "clean"),
    [
        ("deep-grey/grey*", "grey8.png"),
        ("colour-profiles/*.jpg", "srgb.jpg"),
        ("bad-exif/exif*", "srgb.jpg"),
        ("nearly-whole-photos/cut2.jpg", "srgb.jpg"),
    ],
)
def test_an_odd_photo_decodes_as_its_clean_copy(cases, pattern, clean, reduced):
    paths = [*cases.glob(pattern)]
    expected = decode(paths[0].with_name(clean).read_bytes(), (64, 64), reduced)
    gaps = {
        path.name: np.abs(decode(path.read_bytes(), (64, 64), reduced) - expected).mean() for path in paths
    }
    assert max(gaps.values()) < 3, gaps


def test_results_files(cases, vrcda, monkeypatch):
    def score(folder, results, references, *flags, status=0):
        monkeypatch.chdir(cases / folder)
        files = f"--results={results}", f"--references={references}"
        printed = vrcda("score", "--nojava", "--json", *files, *flags, status=status)
        return printed.err if status else json.loads(printed.out)

    for results in "list.json", "mapping.json":
        assert score("empty-results", results, "references.json")["Bleu_4"] == pytest.approx(0.424, abs=1e-3)
    own = "own-column-as-result"
    assert "--results_caption_column" in score(own, "results.csv", "references.csv", status=1)
    assert "as the results and as the references" in score(own, "with_truth.csv", "with_truth.csv", status=1)
    reports = "report-periods", "results.json", "references.json"
    assert "--tokenizer=spaces" in " ".join(score(*reports)["notes"])
    spaced = score(*reports, "--tokenizer=spaces")
    assert [spaced[key] for key in ("Bleu_1", "Bleu_4", "ROUGE_L")] == pytest.approx(
        [0.686, 0.225, 0.706], abs=1e-3
    )
