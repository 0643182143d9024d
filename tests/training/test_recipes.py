"""The papers' recipes, at their own sizes, on real bottom-up features."""

import json
import math

import pytest

from vrcda_tf.runs.run import Run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "scst_epochs", "width"), [("vrcda_paper", 1, 1024), ("onlstm_paper", 0, 512)]
)
def test_a_paper_recipe_takes_a_few_steps(vrcda, shared, tmp_path, recipe, scst_epochs, width):
    samples, data, run = shared / "bottom_up", tmp_path / "data", tmp_path / "run"
    files = f"--annotations={samples / 'npz_captions.jsonl'}", f"--features={samples / 'npz'}"
    vrcda("prepare", *files, f"--out_dir={data}", "--val_fraction=0.25", "--test_fraction=0")
    epochs = "--xe_epochs=3", f"--scst_epochs={scst_epochs}"
    few = "--batch_size=2", "--min_count=1"  # There are six training images.
    vrcda("train", f"--data_dir={data}", f"--run_dir={run}", f"--recipe={recipe}", *epochs, *few)
    history = Run.open(run).history()
    assert Run.open(run).config.width == width
    assert [row["skipped"] for row in history] == [0] * (3 + scst_epochs)
    assert history[2]["loss"] < history[0]["loss"]
    scores = json.loads(vrcda("evaluate", f"--run_dir={run}", "--split=val", "--nojava", "--json").out)
    assert scores["images"] == 2 and math.isfinite(scores["CIDEr"])
