"""Each example of docs/extending.md, from a folder outside the package."""

import pathlib
import re
import shlex
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import vrcda_tf
from tests import tiny
from tests.training.runs import assert_same
from tfrecords_tools.io.errors import UserError
from vrcda_tf import layers
from vrcda_tf.layers.randomness import RandomKey
from vrcda_tf.models import plugins
from vrcda_tf.models.config import MODELS
from vrcda_tf.runs import weights
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training
from vrcda_tf.training.objectives import CrossEntropy

MANUAL = (pathlib.Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"Save this as\s`(\w+\.py)`:\s+```python\n(.*?)```", MANUAL, re.DOTALL))
COMMANDS = [shlex.split(line)[1:-2] for line in re.findall(r"^vrcda train .*", MANUAL, re.MULTILINE)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    for name, code in FILES.items():
        (folder / name).write_text(code, encoding="utf-8")
    (folder / "glove.txt").write_text("large 1 0 2\nred 0 1 1\n")
    return folder


@pytest.fixture
def train(vrcda, tiny_data, folder, monkeypatch):
    monkeypatch.chdir(folder)

    def train(command, run_dir, *flags):
        vrcda(*command, f"--data_dir={tiny_data.path}", f"--run_dir={run_dir}", *tiny.FLAGS, *flags)
        return Run.open(run_dir)

    return train


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[1])
def test_each_command_of_the_manual_trains_in_both_phases(train, command, tmp_path):
    first, second, scst = train(command, tmp_path, "--xe_epochs=2", "--scst_epochs=1", "--depth=1").history()
    assert second["loss"] < first["loss"] and scst["reward"] > 0


def test_a_run_names_its_plugin_and_its_export_needs_none(train, vrcda, tiny_data, tmp_path):
    run = train(COMMANDS[0], tmp_path / "run", "--xe_epochs=2", "--scst_epochs=0")
    vrcda("export", f"--run_dir={run.path}", f"--export_dir={tmp_path / 'export'}")
    photo = f"{tiny_data.images_dir}/0000.png"
    program = (
        "import sys; from vrcda_tf.cli.main import main\n"
        "print([main(['caption', f'--model_dir={model}', sys.argv[1]]) for model in sys.argv[2:]])"
    )
    arguments = [sys.executable, "-c", program, photo, run.path, tmp_path / "export"]
    fresh = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "--attention=dot, which is not loaded. Give --plugin=dot_attention" in fresh.stderr
    assert fresh.stdout == f"{photo}\t{vrcda_tf.load(run.path).caption(photo)}\n[1, 0]\n"


@pytest.mark.slow
@pytest.mark.parametrize("command", [COMMANDS[0], COMMANDS[2]], ids=["attention", "decoder"])
def test_a_part_with_keras_dropout_compiles_resumes_exactly_and_exports(
    train, vrcda, command, tiny_data, tmp_path
):
    flags = "--xla", "--xe_epochs=1", "--scst_epochs=1", "--checkpoint_steps=5"
    whole = train(command, tmp_path / "whole", *flags)
    shutil.copytree(tmp_path / "whole", tmp_path / "broken")
    max((tmp_path / "broken/checkpoints").iterdir()).unlink()
    train(command, tmp_path / "broken", *flags)
    assert_same(tmp_path / "broken", whole)
    photo = f"{tiny_data.images_dir}/0000.png"
    vrcda("export", f"--run_dir={whole.path}", f"--export_dir={tmp_path / 'export'}")
    assert vrcda_tf.load(tmp_path / "export").caption(photo) == vrcda_tf.load(whole.path).caption(photo)


def test_a_cell_with_keras_dropout_gets_the_gradient_of_its_own_loss(folder):
    plugins.load([str(folder / "dot_attention.py")])
    model, batch = tiny.make_model("updown", attention="dot"), tiny.make_batch()
    model.updown.attention.dropout.rate = 0.5
    kernel = model.updown.attention.key.kernel

    @tf.function(autograph=False)
    def loss_and_gradient(counter):
        with tf.GradientTape() as tape:
            loss, _ = CrossEntropy(model, Training())(batch, RandomKey("", counter), 0.0)
        return loss, tape.gradient(loss, kernel.value)

    start, (_, gradient) = kernel.numpy(), loss_and_gradient(tf.constant(0))
    direction, losses = gradient.numpy() / np.linalg.norm(gradient), []
    for shift in (0.02, -0.02):
        kernel.assign(start + shift * direction)
        losses.append(float(loss_and_gradient(tf.constant(0))[0]))
    assert (losses[0] - losses[1]) / 0.04 == pytest.approx(np.linalg.norm(gradient), rel=0.02)


def test_a_layer_that_is_not_trainable_is_neither_updated_nor_decayed(train, tmp_path):
    from vrcda_tf.models import SoftAttentionCaptioner

    @vrcda_tf.register("model", "partly_frozen")
    class PartlyFrozen(SoftAttentionCaptioner):
        def create_layers(self):
            super().create_layers()
            self.project.trainable = False

    flags = "--xe_epochs=1", "--scst_epochs=0", "--weight_decay=1"
    trained = train(["train", "--model=partly_frozen"], tmp_path, *flags)
    keras.utils.set_random_seed(0)
    fresh = weights.named(PartlyFrozen(trained.config, len(trained.vocabulary), trained.channels))
    same = {key for key, array in trained.read_weights().items() if (array == fresh[key].numpy()).all()}
    assert same == {"project/kernel", "project/bias"}


def test_the_manuals_keras_example_runs(capsys):
    names = {}
    exec(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)[-1], names)
    assert names["log_probs"].shape == (None, 5)
    assert capsys.readouterr().out.count("Total params") == 2


def test_a_cell_added_to_the_package_as_version_0_1_showed_still_works(tmp_path, monkeypatch):
    (tmp_path / "mean.py").write_text(
        "from vrcda_tf.layers.composite import Composite\n"
        "class MeanAttention(Composite):\n"
        "    def __init__(self, width, **kwargs): super().__init__(**kwargs)\n"
        "    def prepare(self, regions, mask, mean): return mean\n"
        "    def call(self, mean, query): return mean + 0 * query.h1, {'attention': query.h1[..., :4]}\n"
    )
    monkeypatch.setattr(layers, "__path__", [*layers.__path__, str(tmp_path)])
    monkeypatch.setitem(MODELS, "mean", ("mean:MeanAttention", "lstm:LSTMCell", False))
    model = tiny.make_model("mean")
    assert type(model.updown.attention).__name__ == "MeanAttention"
    assert (model(*tiny.make_batch()[:3]).numpy() < 0).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plugins.load(["no_such_plugin"]), "Could not load --plugin=no_such_plugin"),
        (lambda: plugins.load(["missing.py"]), "does not exist"),
        (lambda: plugins.register("model", "vrcda"), "is built in"),
        (lambda: plugins.register("loss", "mine"), "one of attention, language_cell, model, reward"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(UserError, match=message):
        call()


def test_plugins_of_one_file_name_are_each_loaded_once(tmp_path, capsys):
    paths = [tmp_path / name for name in ("a/mine.py", "b/mine.py", "a/random.py")]
    for number, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"import random\nprint({number}, hasattr(random, 'seed'))")
    plugins.load(map(str, 2 * paths))
    assert capsys.readouterr().out == "0 True\n1 True\n2 True\n"
