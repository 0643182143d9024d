"""The Python API, and the examples of docs/python.md."""

import io
import pathlib
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vrcda_tf
from tests.serving import odd_photos
from tfrecords_tools.text.vocabulary import END
from vrcda_tf import UserError


def test_a_photo_may_come_in_any_form(model, photos, expected):
    content = photos[0].read_bytes()
    image = Image.open(io.BytesIO(content))
    forms = [photos[0], str(photos[0]), content, io.BytesIO(content), image, np.asarray(image)]
    assert [model.caption(form) for form in forms] == [expected[0]] * 6
    assert model.caption(np.stack([np.asarray(Image.open(photo)) for photo in photos])) == expected
    assert model.caption(iter(photos)) == expected and model.caption([]) == []
    turned, upright = odd_photos.GOOD["turned.png"]
    assert model.describe(Image.open(io.BytesIO(turned))).log_prob == model.describe(upright).log_prob


def test_a_wrong_photo_is_named(model, photos):
    for wrong, cause in [
        ([photos[0], "absent.jpg"], "absent.jpg: The file does not exist"),
        ([photos[0], b"junk"], "Photo 1: The file is not a JPEG"),
        (photos[0].parent, "This is a folder"),
        (np.zeros((8, 8, 3)), "uint8 .* not float64"),
        (None, "not NoneType"),
    ]:
        with pytest.raises(UserError, match=cause):
            model.caption(wrong)


@given(st.lists(st.integers(-2, 7), max_size=10), st.integers(1, 5))
def test_a_stream_keeps_its_order_around_bad_photos(versions, photos, expected, picks, batch_size):
    model = vrcda_tf.Model.of(versions.current.servable, batch_size)
    results = model.stream(photos[pick] if pick >= 0 else b"junk" for pick in picks)
    found = [None if isinstance(result, UserError) else result for result in results]
    assert found == [expected[pick] if pick >= 0 else None for pick in picks]


def test_the_details_are_those_of_the_model_stepped_by_hand(model, run, photos, records, expected):
    captioner = run.load_model()
    memory = captioner.prepare(records[0][:1], records[1][:1])
    caption, state, steps = model.describe(photos[0]), captioner.initial_state(memory, 1), []
    ids = run.vocabulary.encode(caption.words)
    for read, written in zip([END, *ids], [*ids, END], strict=True):
        log_probs, state, details = captioner.step(memory, np.int32([[read]]), state)
        steps.append({name: value[0, 0] for name, value in details.items()} | {"p": log_probs[0, 0, written]})

    assert str(caption) == " ".join(caption.words) == expected[0]
    assert caption.draft.split() == [run.vocabulary.words[i] for i in memory.draft[0] if i != END]
    assert caption.n_best == [(caption.text, caption.log_prob)]
    for found, wanted in [
        (caption.word_log_probs, [step["p"] for step in steps[:-1]]),
        (caption.attention, [step["attention"] for step in steps[:-1]]),
        (caption.beta, [step["beta"] for step in steps[:-1]]),
        (caption.distance, [step["distance"] for step in steps[1:]]),
        (
            caption.draft_attention,
            [step["draft_attention"][: len(caption.draft_words)] for step in steps[:-1]],
        ),
        (caption.boxes[[1, 8]], [[1 / 3, 0, 2 / 3, 1 / 3], [2 / 3, 2 / 3, 1, 1]]),
    ]:
        np.testing.assert_allclose(found, np.array(wanted), atol=1e-3, strict=False)


def test_features_are_captioned_whatever_zeros_pad_them(model, feature_export, records, expected):
    features = records[0].numpy()
    assert [model.caption_features(np.pad(rows, [(0, 3), (0, 0)])) for rows in features] == expected
    caption = vrcda_tf.load(feature_export).describe_features(features[0, :4])
    assert caption.attention.shape == (len(caption.words), 4)
    assert caption.boxes is caption.beta is caption.draft is caption.distance is None
    for wrong, cause in [
        (features, r"not \[8, 9, 12\]"),
        (features[0] * np.nan, "NaN"),
        ([[1], []], "differ"),
    ]:
        with pytest.raises(UserError, match=cause):
            model.caption_features(wrong)


def test_a_notebook_shows_the_photo_and_each_words_attention(browser, model, photos):
    caption = model.describe(photos[0])
    with browser.new_page() as page:
        page.set_content(caption._repr_html_())
        tiles = page.frame_locator("iframe").get_by_role("radio")
        tiles.first.wait_for()
        assert tiles.locator("b").all_text_contents() == caption.words
        assert tiles.locator("img").count() == tiles.locator("canvas").count() == len(caption.words)


@pytest.mark.slow
def test_the_manuals_examples_run(
    siglip, run, export_dir, url, photos, expected, tmp_path, monkeypatch, capsys
):
    manual = (pathlib.Path(__file__).parents[2] / "docs/python.md").read_text().partition("## Tutorial")[0]
    monkeypatch.chdir(tmp_path)
    for name in "first", "second":
        shutil.copytree(run.path, f"runs/{name}")
    shutil.copytree(export_dir, "export")
    shutil.copy(photos[0], "dog.jpg")
    shutil.copy(photos[1], "cat.png")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example.replace("http://localhost:8501", url), names)
    shipped, *_, served = capsys.readouterr().out.splitlines()
    assert shipped == names["caption"].text != served == expected[0]
