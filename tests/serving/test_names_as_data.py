"""Names reach every output, and vrcda reads its own files back as it meant them."""

import codecs
import json

import httpx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import vrcda_tf
from tests.serving import scripted
from tests.serving.conftest import serving
from tests.serving.scripted import CAPTION, NAMES, save_photo
from tests.serving.test_bulk import read
from tfrecords_tools import annotations
from tfrecords_tools.io.errors import UserError
from vrcda_tf.evaluation import results
from vrcda_tf.inference.bulk import outputs
from vrcda_tf.inference.bulk.sources import Image
from vrcda_tf.inference.caption import Name, Ranked


@pytest.fixture
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scripted.load(monkeypatch)
    return save_photo(tmp_path / "a.jpg")


def test_python_the_server_and_its_client_give_the_names(photo):
    with serving(scripted.versions()) as url, vrcda_tf.Client(url) as client:
        answer = httpx.post(f"{url}/caption", content=photo.read_bytes()).json()
        assert answer == {"caption": CAPTION, "log_prob": -1.5, "confidence": 0.875, "names": NAMES}
        for model in client, vrcda_tf.Model.of(scripted.model()):
            for caption in model.describe(photo), next(model.ranked([photo])):
                assert [name._asdict() for name in caption.names] == NAMES


@pytest.mark.parametrize("out", ["o.csv", "o.json", "o.jsonl"])
def test_a_resumed_file_has_the_names_and_reads_back(out, vrcda, photo, monkeypatch):
    command = "caption", "--model_dir=scripted", f"--out={out}", "--json", "a.jpg"
    with monkeypatch.context() as stopped:
        stopped.setattr(outputs, "write", lambda *_: (_ for _ in ()).throw(UserError("Stopped.")))
        vrcda(*command, status=1)
    printed = vrcda(*command)
    assert "1 of 1 images are done" in printed.err and json.loads(printed.out)["names"] == NAMES
    [row] = read(out)
    if out == "o.csv":
        assert list(row.values())[4:] == [str(value) for name in NAMES for value in name.values()]
        assert list(row)[4:7] == ["name_1", "score_1", "is_written_1"]
    else:
        assert row["names"] == NAMES
    listing = annotations.listing_of(out, annotations.Source((out,)))
    assert [(image.name, image.captions) for image in listing.images] == [("a.jpg", (CAPTION,))]
    assert not listing.notes and results.read(out) == {"a.jpg": CAPTION}


@given(st.text("=+-@ a,;\"\n'猫[]", min_size=1, max_size=6).map(str.strip).filter(bool))
@example("- blue lid")
@example("'=2' cups")
@example("['a', 'b']")
def test_a_csv_file_reads_back_as_it_was_meant(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    names = [Name("=red fox", 0.5, False)]
    outputs.write(str(path), {Image("-a.jpg", "@1"): Ranked([(text, -1.5)], 0.5, names)})
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    assert results.read(path) == {"@1": text}


def test_a_quote_in_another_programs_file_stays(tmp_path):
    (path := tmp_path / "typed.csv").write_text("image,caption\na.jpg,'-' is a dash\n")
    assert results.read(path) == {"a.jpg": "'-' is a dash"}
