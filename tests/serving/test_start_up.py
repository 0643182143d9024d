"""What the `vrcda` program does around every command, each time in a fresh process."""

import concurrent.futures
import functools
import json
import os
import pathlib
import runpy
import shutil
import subprocess
import sys
import types
import venv

import httpx
import pytest

import vrcda_tf
from vrcda_tf.cli.main import COMMANDS

# Runs each command line of a JSON list, and fails as soon as one has imported TensorFlow.
_WITHOUT_TENSORFLOW = """
import json, sys
from vrcda_tf.cli.main import main
for status, *arguments in json.loads(sys.argv[1]):
    assert main(arguments) == status, arguments
    assert not {"tensorflow", "keras"} & sys.modules.keys(), f"{arguments} imported TensorFlow"
"""


def python(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    return done


def without_tensorflow(*commands, **environment):
    """What some commands print. Each is the exit status that it must have, and its arguments."""
    return python("-c", _WITHOUT_TENSORFLOW, json.dumps(commands, default=str), **environment)


def test_help_and_mistyped_flags_need_no_tensorflow():
    commands = [
        (status, name, flag) for name in COMMANDS for status, flag in [(0, "--help"), (1, "--typo=1")]
    ]
    done = without_tensorflow((0, "--version"), (0, "--help"), (1, "typo"), *commands)
    assert done.stdout.decode().startswith(f"vrcda {vrcda_tf.__version__}\n")
    assert done.stdout.count(b"--plugin\n") == done.stderr.count(b"flag 'typo'") == len(COMMANDS)


def test_wrong_arguments_are_refused_before_tensorflow_loads(photos, tmp_path):
    without_tensorflow(
        (1, "caption", "--model_dir=absent", photos[0]),
        (1, "caption", "--beam_size=0", photos[0]),
        (1, "caption", "absent.jpg"),
        (1, "export", f"--export_dir={photos[0].parent}"),
        (1, "export", f"--export_dir={tmp_path}", "--run_dir=absent"),
    )


def test_a_dump_and_a_rest_client_need_no_tensorflow_or_utf8(url, photos, expected, tmp_path):
    (tmp_path / "captions.csv").write_text("image,caption\na.jpg,一只狗 é 🐕\n", encoding="utf-8")
    dump = 0, "inspect", "--dump", f"--annotations={tmp_path / 'captions.csv'}"
    done = without_tensorflow(
        dump, (0, "caption", f"--server={url}", "--json", *photos), PYTHONIOENCODING="ascii"
    )
    first, *rest = map(json.loads, done.stdout.decode("ascii").splitlines())
    assert first["captions"] == ["一只狗 é 🐕"] and [line["caption"] for line in rest] == expected


def test_plugins_are_imported_before_the_command_runs(vrcda, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        (tmp_path / f"plugin_{name}.py").write_text(f"print('{name}')")
    printed = vrcda("caption", "--plugin=plugin_a,plugin_b.py", "--plugin=plugin_c", status=1)
    assert printed.out.split() == ["a", "b", "c"] and "Name the photos" in printed.err
    assert "--plugin=absent" in vrcda("caption", "--plugin=absent", status=1).err


@pytest.mark.slow
def test_a_users_keras_settings_change_nothing(run, photos, expected, tmp_path):
    (tmp_path / "keras.json").write_text('{"backend": "torch", "image_data_format": "channels_first"}')
    command = "-m", "vrcda_tf", "caption", f"--model_dir={run.path}", "--json", *photos
    done = python(*command, KERAS_BACKEND="jax", KERAS_HOME=str(tmp_path))
    assert [json.loads(line)["caption"] for line in done.stdout.splitlines()] == expected
    assert not done.stderr


def test_keras_on_another_backend_is_named(monkeypatch):
    from tfrecords_tools import keras_setup

    monkeypatch.setattr("keras.config.backend", lambda: "jax")
    with pytest.raises(vrcda_tf.UserError, match="KERAS_BACKEND=tensorflow"):
        keras_setup.require_tensorflow()


def test_threads_that_load_models_keep_standard_error(litert_dir, photos, expected, capfd):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        models = [*pool.map(vrcda_tf.load, [litert_dir] * 2)]
    os.write(2, b"still here")
    assert capfd.readouterr().err.endswith("still here")
    assert [model.caption(photos[0]) for model in models] == [expected[0]] * 2


@pytest.mark.parametrize(("value", "is_light"), [("1", True), ("0", False), ("False", False), ("", False)])
def test_only_a_yes_makes_the_install_light(value, is_light, monkeypatch):
    given = {}
    monkeypatch.setitem(
        sys.modules, "setuptools", types.SimpleNamespace(setup=given.update, find_packages=dict)
    )
    monkeypatch.setenv("VRCDA_LIGHT", value)
    monkeypatch.chdir(pathlib.Path(__file__).parents[2])
    runpy.run_path("setup.py")
    assert any(name.startswith("tensorflow") for name in given["install_requires"]) != is_light


@pytest.mark.slow
def test_a_light_install_runs_a_litert_export(litert_dir, photos, expected, tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "vrcda-demo")
    source = shutil.copytree(pathlib.Path(__file__).parents[2], tmp_path / "source", ignore=ignored)
    venv.create(light := tmp_path / "light", with_pip=True)
    environment = os.environ | {"VRCDA_LIGHT": "1", "PYTHONPATH": ""}
    run = functools.partial(subprocess.run, env=environment, cwd=tmp_path, capture_output=True, text=True)
    run([light / "bin/pip", "install", source], check=True)
    assert sum(path.lstat().st_size for path in (light / "lib").rglob("*")) < 400e6

    vrcda, model = light / "bin/vrcda", f"--model_dir={litert_dir}"
    assert expected[0] in run([vrcda, "caption", model, photos[0], "--out=a.csv", "--json"]).stdout
    copy = pathlib.Path(shutil.copy(photos[0], tmp_path))
    assert "Wrote 1 XMP sidecar" in run([vrcda, "caption", model, copy, "--xmp", "--sidecars"]).stderr
    assert copy.with_suffix(".txt").read_text() == f"{expected[0]}\n"
    script = "import sys, vrcda_tf; print(vrcda_tf.load(sys.argv[1]).describe(sys.argv[2]).text)"
    assert run([light / "bin/python", "-c", script, litert_dir, photos[0]]).stdout.strip() == expected[0]
    assert "light install" in run([vrcda, "caption", photos[0], "--beam_size=2"]).stderr
    with subprocess.Popen(
        [vrcda, "serve", model, "--port=0"], env=environment, stdout=subprocess.PIPE
    ) as server:
        try:
            url = server.stdout.readline().decode().split()[-1]
            assert (
                httpx.post(f"{url}/caption", content=photos[0].read_bytes()).json()["caption"] == expected[0]
            )
        finally:
            server.terminate()
