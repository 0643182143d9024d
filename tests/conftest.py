"""Settings and fixtures that every test shares."""

import functools
import os
import pathlib
import shutil

import hypothesis
import pytest

os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    folder = pathlib.Path(__file__).parents[2] / "shared" / "data"
    if not folder.exists():
        pytest.skip("needs the real data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def siglip():
    """Downloads the shipped model's encoder."""
    from tfrecords_tools.encoders import hub, siglip

    try:
        hub.fetch(siglip.REPOSITORY)
    except hub.DownloadFailed as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def browser():
    """The machine's own Chromium, driven by Playwright."""
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium")
    if not path:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def vrcda(capsys):
    """Runs a command in this process, checks its status, and returns what it printed (`.out`, `.err`)."""
    from vrcda_tf.cli.main import main

    def run(*arguments, status=0):
        capsys.readouterr()
        result = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert result == status, printed.err
        return printed

    return run


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    """A `DataFolder` of 80 drawn scenes, whose pictures are in its `images_dir`. Do not change it."""
    from tests import tiny

    return tiny.make_data(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny_run(tiny_data, tmp_path_factory):
    """Gives a model's briefly trained `Run`, made once. Copy it before changing it.

    `vrcda_onlstm` has every part, and has had both phases.
    """
    from tests import tiny
    from vrcda_tf.cli.main import main
    from vrcda_tf.runs.run import Run

    @functools.cache
    def run(model):
        folder = tmp_path_factory.mktemp(model) / "run"
        flags = [f"--model={model}", "--xe_epochs=16", f"--scst_epochs={int(model == 'vrcda_onlstm')}"]
        assert (
            main(["train", f"--data_dir={tiny_data.path}", f"--run_dir={folder}", *tiny.FLAGS, *flags]) == 0
        )
        return Run.open(folder)

    return lambda model="vrcda_onlstm": run(model)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keeps converted encoders out of the user's cache."""
    os.environ["VRCDA_CACHE"] = str(tmp_path_factory.mktemp("cache"))
