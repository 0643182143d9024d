import json
import re

import pytest

from experiments import litert, routes, serving
from tests.evaluation import scenes
from vrcda_tf.exporting.exporter import export

pytestmark = pytest.mark.slow


def test_every_route_gives_a_trained_runs_captions(tiny_run, tmp_path, capsys):
    export([tiny_run()], str(tmp_path))
    routes.main([f"--run_dir={tiny_run().path}", f"--export_dir={tmp_path}"])
    assert capsys.readouterr().out.splitlines()[-1] == "records = run = export: 8 of 8 (100.0%)"


def test_the_export_of_another_run_is_seen_to_disagree(tiny_run, export_dir, capsys):
    routes.main([f"--run_dir={tiny_run().path}", f"--export_dir={export_dir}"])
    assert re.findall(r"(\d) of 8", capsys.readouterr().out) == ["8", "0", "0", "0"]


def test_the_litert_benchmark(run, litert_dir, export_dir, tiny_data, expected, tmp_path, capsys):
    common = f"--run_dir={run.path}", f"--litert_dir={litert_dir}", f"--images={tiny_data.images_dir}"
    litert.main(["speed", *common, f"--saved_model_dir={export_dir}", "--rounds=1", "--limit=2"])
    start_ratio, _ = map(float, re.findall(r"([\d.]+) ×", capsys.readouterr().out))
    assert start_ratio < 0.5

    names = [image.name for image in tiny_data.images("test")]
    rows = [
        {"image": n, "caption": caption, "split": "test"} for n, caption in zip(names, expected, strict=True)
    ]
    (tmp_path / "captions.json").write_text(json.dumps(rows))
    scenes.write_results(
        str(tmp_path / "worse.json"), dict(zip(names, ["zebra"] * 3 + expected[3:], strict=True))
    )
    for baseline, same in (f"--data_dir={tiny_data.path}", 8), (f"--results={tmp_path / 'worse.json'}", 5):
        litert.main(["cider", *common, f"--annotations={tmp_path / 'captions.json'}", baseline])
        printed = capsys.readouterr().out
        assert f"{same} of 8" in printed and ("lost: 0.0" if same == 8 else "lost: -") in printed


def test_a_short_soak(export_dir, tiny_data, capsys):
    serving.main(["soak", f"--export_dir={export_dir}", f"--images={tiny_data.images_dir}", "--requests=500"])
    printed = capsys.readouterr().out
    assert "450 of 450" in printed and "50 of 50" in printed.splitlines()[1]
