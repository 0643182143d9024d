"""The decoders outside the Up-Down family pass through every command."""

import json
import shutil

import pytest

import vrcda_tf
from tests.training.runs import assert_same, command
from vrcda_tf.runs.run import Run


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--model=soft_attention"], ["--model=transformer", "--depth=1"]], ids=str)
def test_it_trains_in_both_phases_resumes_exactly_and_exports(vrcda, tiny_data, tmp_path, flags):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    flags = *flags, "--xla", "--xe_epochs=8", "--scst_epochs=1", "--checkpoint_steps=3"
    vrcda(*command(tiny_data, whole, *flags))
    shutil.copytree(whole, broken)
    max((broken / "checkpoints").iterdir()).unlink()
    assert "at scst step 5" in vrcda(*command(tiny_data, broken, *flags)).err
    assert_same(broken, Run.open(whole))

    assert json.loads(vrcda("evaluate", f"--run_dir={whole}", "--nojava", "--json").out)["Bleu_1"] > 0.4
    photos = [f"{tiny_data.images_dir}/{image.name}" for image in tiny_data.images("test")]
    vrcda("export", f"--run_dir={whole}", f"--export_dir={tmp_path / 'export'}")
    assert vrcda_tf.load(tmp_path / "export").caption(photos) == vrcda_tf.load(whole).caption(photos)
