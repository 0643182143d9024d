import json
import pathlib
import shutil

import pytest

from experiments.study import parsing, plots, summary, trials
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.models.config import MODELS, ModelConfig

needs_parser = pytest.mark.skipif(not shutil.which("link-parser"), reason="needs link-grammar")
HISTORY = ("xe", 0.5), ("xe", 0.25), ("scst", 0.75)


def write_result(folder, model, seed, ciders, **others):
    scores = {"Bleu_4": 0.2, "CIDEr": sum(ciders) / len(ciders)}
    result = {
        "model": model,
        "encoder": "resnet50",
        "seed": seed,
        "weights": 2_500_000,
        "cpu": "2 × Z80",
        "history": [{"phase": phase, "CIDEr": x, "seconds": 120} for phase, x in HISTORY],
        "second_pass": {"μ = 0.0": 0.25, "μ = 0.5": 0.75, "The draft": 0.1} if model == "vrcda" else {},
        "parse_trees": {},
        "gates": {"β, function words": seed, "β, content words": seed / 2},
    }
    result |= {"test": {"xe": scores, "scst": scores}, "test_CIDEr": {"xe": ciders, "scst": ciders}}
    (folder / f"{model}-{seed}.json").write_text(json.dumps(result | others))


def cells(markdown):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()]


def table_rows(folder):
    return cells(summary.markdown(summary.read(folder)))


def test_the_tables_average_the_seeds_and_pair_the_images(tmp_path):
    write_result(tmp_path, "updown", 0, [0.1, 0.5, 0.9])
    write_result(tmp_path, "vrcda", 0, [0.2, 0.6, 1.0])
    write_result(tmp_path, "vrcda", 1, [0.4, 0.8, 1.2])
    rows = table_rows(tmp_path)
    # The seeds gain 10 and 30, and a quarter of the resamples draw one of them twice.
    assert ["vrcda", "SCST", "2", "20.0", "70.0 ± 14.1", "+20.0 [+10.0, +30.0]", "+3.9"] in rows
    assert ["β, function words", "0", "0.5"] in rows
    assert ["vrcda", "1", "2.5 M", "50.0", "75.0", "6", "2 × Z80"] in rows


def test_the_gates_are_compared_seed_by_seed_and_image_by_image(tmp_path):
    write_result(tmp_path, "vrcda", 1, [0.3, 0.6, 1.2])
    write_result(tmp_path, "vrcda_softmax", 1, [0.2, 0.5, 1.1])
    rows = table_rows(tmp_path)
    assert [r"vrcda − vrcda\_softmax", "+10.0 [+10.0, +10.0]", "+10.0 [+10.0, +10.0]"] in rows
    assert ["vrcda", "1", "1", "0.5"] in rows


def test_the_headline_sets_each_paper_against_its_own_baseline(tmp_path):
    write_result(tmp_path, "vrcda", 0, [0.0, 0.0])  # On Flickr8k, so it is left out.
    for model, gain in {"updown": 0.0, "soft_attention": 0.1, "onlstm": 0.3}.items():
        write_result(tmp_path, model, 0, [0.5 + gain, 1 + gain], dataset="coco44k", encoder="siglip_base")
    assert cells(summary.headline(summary.read(tmp_path, "coco44k")))[2:] == [
        ["updown", "75.0", "75.0", ""],
        ["onlstm", "105.0", "105.0", ""],
        [r"soft\_attention", "85.0", "85.0", ""],
        [r"onlstm − soft\_attention", "+20.0 [+20.0, +20.0]", "+20.0 [+20.0, +20.0]", "+3.4"],
    ]
    assert [*summary.read(tmp_path)] == ["vrcda"]


def test_the_manual_has_the_tables_of_the_result_files():
    root = pathlib.Path(__file__).parents[2]
    results, manual = root / "experiments/study/results", (root / "docs/study.md").read_text(encoding="utf-8")
    for dataset in "coco44k", "ucm":
        assert summary.headline(summary.read(results, dataset)) in manual, "Paste in the new table."
    assert (results / "README.md").read_text(encoding="utf-8") == summary.page(summary.read(results))


def test_the_plots_show_each_epoch_phase_and_mu(tmp_path):
    write_result(tmp_path, "vrcda", 0, [0.25, 0.75])
    drawn = [axes.lines[0].get_xydata().tolist() for axes in plots.draw(summary.read(tmp_path)).axes]
    assert drawn == [[[1, 50], [2, 25], [3, 75]], [[0, 50], [1, 50]], [[0, 25], [0.5, 75]]]


def test_every_model_has_its_first_seed_before_any_has_a_second():
    assert [(t.model, t.seed) for t in trials.STUDIES["models"][:6]] == [
        (model, 0) for model in [*MODELS][:6]
    ]


def test_the_widened_updown_is_the_nearest_in_weights():
    def weights(model, width):
        return Captioner(ModelConfig(model, width, beta="softmax"), 50, 12).count_params()

    width, wanted = trials.matching_width(50, 12, 32), weights("vrcda", 32)
    assert min((width - 1, width, width + 1), key=lambda w: abs(weights("updown", w) - wanted)) == width


@needs_parser
def test_parse_trees_are_measured_and_a_caption_is_never_a_command():
    # (S (NP a dog) (VP runs (PP through the grass)))
    assert parsing.describe(["a dog runs through the grass", "!a dog runs through the grass"]) == {
        "Height": 3,
        "Leaves": 6,
        "Trees": 2,
    }


@pytest.mark.slow
@needs_parser
def test_a_run_is_measured_into_its_result_file(tiny_run, tmp_path):
    trials.record(tiny_run(), trials.Trial("vrcda_onlstm"), tmp_path / "one.json")
    result = json.loads((tmp_path / "one.json").read_text())
    ciders, second = result["test_CIDEr"]["scst"], result["second_pass"]
    assert sum(ciders) / len(ciders) == pytest.approx(result["test"]["scst"]["CIDEr"], abs=1e-4)
    assert len(second) == 9 and min([*second.values()][:8]) > 0
    assert len(result["gates"]) == 3 and all(0 <= value <= 1 for value in result["gates"].values())
    assert "Another image's draft" in summary.markdown(summary.read(tmp_path))
