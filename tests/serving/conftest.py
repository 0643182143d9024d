"""One run, its export and its server, with answers that come from the records and not from the photos."""

import contextlib
import pathlib
import threading

import pytest

import vrcda_tf
from tests.serving.runs import untrained
from tfrecords_tools.records import pipeline
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation.evaluate import caption_split
from vrcda_tf.exporting import exporter, quick_start
from vrcda_tf.inference import loading
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.serving import server
from vrcda_tf.serving.service import Limits
from vrcda_tf.serving.versions import Versions


@pytest.fixture(scope="session")
def run(tiny_data, tmp_path_factory):
    return untrained(tmp_path_factory.mktemp("run"), tiny_data.encoder)


@pytest.fixture(scope="session")
def photos(tiny_data):
    """The paths of the test split's eight photos."""
    return [pathlib.Path(tiny_data.images_dir, image.name) for image in tiny_data.images("test")]


@pytest.fixture(scope="session")
def records(tiny_data):
    """Their regions and mask, as `prepare` stored them."""
    [batch] = pipeline.in_order(tiny_data, "test", 100)
    return batch.regions, batch.mask


@pytest.fixture(scope="session")
def evaluated(tiny_data):
    """Gives each photo's n best captions as `evaluate` writes them, for some runs and decoding options."""
    return lambda *runs, **options: caption_split(Predictor.of(runs, Decoding(**options)), tiny_data, "test")


@pytest.fixture(scope="session")
def expected(run, evaluated):
    captions = [best for [best] in evaluated(run)]
    assert len(set(captions)) >= 5  # Or a caption given to the wrong photo would pass.
    return captions


@pytest.fixture(scope="session")
def export_dir(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    exporter.export(run, folder)
    return folder


@pytest.fixture(scope="session")
def litert_dir(run, tmp_path_factory):
    """A LiteRT export in float32, whose captions are `expected`."""
    folder = tmp_path_factory.mktemp("litert")
    exporter.export(run.path, folder, format="litert", encoder_precision="float32")
    return folder


@pytest.fixture(scope="session")
def feature_run(tmp_path_factory):
    return untrained(tmp_path_factory.mktemp("feature_run"), None, "updown")


@pytest.fixture(scope="session")
def feature_export(feature_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("feature_export")
    exporter.export(feature_run, folder)
    return folder


@pytest.fixture(scope="session")
def versions(export_dir):
    return Versions(export_dir, {})


@pytest.fixture(scope="session")
def model(versions):
    return vrcda_tf.Model.of(versions.current.servable, batch_size=3)


@pytest.fixture(autouse=True)
def no_quick_start(monkeypatch):
    """A test that replaces `loading.load` names no model, and must not convert the shipped one."""
    monkeypatch.setattr(quick_start, "_runs_in_litert", lambda precision: False)


@pytest.fixture
def loaded(monkeypatch, versions):
    """Spares a command the seconds of loading the export again."""
    monkeypatch.setattr(loading, "load", lambda *_: versions.current.servable)


@contextlib.contextmanager
def serving(versions, limits=Limits(), **options):
    """The URL of a local server on a free port."""
    with server.listen("127.0.0.1", 0) as listener:
        running = server.Server(listener, versions, limits, **options)
        (thread := threading.Thread(target=running.run, daemon=True)).start()
        try:
            yield running.url
        finally:
            running.stop()
            thread.join()


@pytest.fixture(scope="session")
def url(versions):
    with serving(versions) as address:
        yield address


@pytest.fixture(scope="session")
def feature_url(feature_export):
    with serving(Versions(feature_export, {})) as address:
        yield address


@pytest.fixture
def page(browser, url):
    """The server's page. It must ask nothing of any other host, and raise no error."""
    trouble = []
    with browser.new_page() as page:
        page.on("pageerror", trouble.append)
        page.on(
            "console", lambda message: "Content Security" in message.text and trouble.append(message.text)
        )
        page.on("request", lambda request: request.url.startswith((url, "data:")) or trouble.append(request))
        page.goto(url)
        yield page
    assert not trouble
