import re

import pytest

from experiments import routes, serving
from vrcda_tf.exporting.saved_model import export

pytestmark = pytest.mark.slow


def test_every_route_gives_a_trained_runs_captions(tiny_run, tmp_path, capsys):
    export([tiny_run()], str(tmp_path))
    routes.main([f"--run_dir={tiny_run().path}", f"--export_dir={tmp_path}"])
    assert capsys.readouterr().out.splitlines()[-1] == "records = run = export: 8 of 8 (100.0%)"


def test_the_export_of_another_run_is_seen_to_disagree(tiny_run, export_dir, capsys):
    routes.main([f"--run_dir={tiny_run().path}", f"--export_dir={export_dir}"])
    assert re.findall(r"(\d) of 8", capsys.readouterr().out) == ["8", "0", "0", "0"]


def test_a_short_soak(export_dir, tiny_data, capsys):
    serving.main(["soak", f"--export_dir={export_dir}", f"--images={tiny_data.images_dir}", "--requests=500"])
    printed = capsys.readouterr().out
    assert "450 of 450" in printed and "50 of 50" in printed.splitlines()[1]
