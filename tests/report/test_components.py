"""One caption's drawing, from made-up details whose picture is known, as a notebook shows it."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from vrcda_tf.inference.display import pages
from vrcda_tf.inference.display.explanation import explain

GRID = [[x / 3, y / 2, (x + 1) / 3, (y + 1) / 2] for y in range(2) for x in range(3)]
BOXES = [
    [0.1, 0.2, 0.5, 0.9],
    [0.6, 0.1, 0.9, 0.4],
    [0, 0, 1, 1],
    [0.2, 0, 0.3, 0.1],
    [0, 0, 0, 0],
    [0, 0, 0, 0],
]


def details(boxes=GRID, **changes):
    """Three words, padded to five, that look mostly at regions 1, 0 and 3."""
    attention = np.zeros((5, 6))
    attention[:3, :4] = [[0.1, 0.7, 0.1, 0.1], [0.6, 0.3, 0.1, 0], [0.02, 0.02, 0.06, 0.9]]
    return {
        "captions": np.array([b"man's dog"]),
        "words": np.array([b"man", b"'s", b"dog", b"", b""]),
        "word_log_probs": np.log([0.5, 0.25, 0.8, 1, 1]),
        "attention": attention,
        "boxes": boxes and np.array(boxes, np.float32),
        "beta": np.array([0.1, 0.75, 0.2, 0, 0]),
        "distance": np.array([0.2, 0.1, 0.6, 0, 0]),
        "draft": b"a cat",
        "draft_words": np.array([b"a", b"cat", b"", b""]),
        "draft_attention": np.array(
            [[0.8, 0.1, 0.1, 0], [0.1, 0.2, 0.7, 0], [0, 0.9, 0.1, 0], [0] * 4, [0] * 4]
        ),
    } | changes


def encoded(image, form="PNG", **options):
    image.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


@pytest.fixture
def show(visit, tmp_path):
    def frame(values):
        html = pages.notebook_html(encoded(Image.new("RGB", (300, 200), "grey")), values)
        (path := tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{html}", "utf-8")
        return visit(path).frames[1]

    return frame


def test_padding_is_dropped_and_attention_survives_as_bytes():
    found = explain(details(BOXES))
    assert (found["words"], found["draft"]) == (["man", "'s", "dog"], "a cat")
    assert found["boxes"] == BOXES[:4]
    levels = np.array([list(base64.b64decode(row)) for row in found["attention"]])
    weights = levels / 255 * np.array(found["peaks"])[:, None]
    np.testing.assert_allclose(weights, details()["attention"][:3, :4], atol=1 / 255)


def test_the_heat_map_is_brightest_on_each_words_cell(show):
    frame = show(details())
    for word, cell in enumerate([(0, 1), (0, 0), (1, 0)]):
        frame.get_by_role("radio").nth(word).click()
        with Image.open(io.BytesIO(frame.locator(".vrcda-picture").first.screenshot())) as shot:
            cells = np.asarray(shot.convert("L").resize((3, 2), Image.Resampling.BOX))
        assert np.unravel_index(cells.argmax(), cells.shape) == cell


def test_a_detectors_strongest_box_is_outlined_where_it_lies(show):
    frame = show(details(BOXES))
    frame.get_by_role("radio").first.hover()
    picture = frame.locator(".vrcda-picture").first
    outline = picture.locator(".vrcda-box").last
    photo, box = picture.bounding_box(), outline.bounding_box()
    corner = [(box[axis] - photo[axis]) / photo[side] for axis, side in (("x", "width"), ("y", "height"))]
    size = [box[side] / photo[side] for side in ("width", "height")]
    assert corner + size == pytest.approx([0.6, 0.1, 0.3, 0.3], abs=0.01)
    assert outline.inner_text() == "70%"


def test_regions_without_places_are_bars(show):
    frame = show(details(boxes=None))
    frame.get_by_role("radio").first.click()
    assert frame.locator(".vrcda-bars").count() == 4
    assert frame.locator("canvas").count() == 0


def test_arrow_keys_choose_a_word_and_show_its_gate(show):
    frame = show(details())
    readout = frame.locator(".vrcda-readout")
    frame.get_by_role("radio").first.press("End")
    assert readout.inner_text() == "dog probability 80% · top region 90% · β 0.20"
    frame.get_by_role("radio", checked=True).press("ArrowLeft")
    assert readout.inner_text() == "'s probability 25% · top region 60% · β 0.75"
    assert frame.locator(".vrcda-caption [dir]").inner_text() == "man's dog"


def test_the_photo_is_plain_until_a_word_is_chosen_and_a_click_holds_the_choice(show):
    frame = show(details())
    photo, words = frame.locator(".vrcda-view .vrcda-picture"), frame.locator(".vrcda-caption [data-word]")

    def state():
        """The word in the readout, and whether the photo has its own grey all over."""
        with Image.open(io.BytesIO(photo.screenshot())) as shot:
            inside = np.asarray(shot.convert("RGB"), int)[8:-8, 8:-8]
        return frame.locator(".vrcda-readout b").all_inner_texts(), abs(inside - 128).max() < 3

    assert state() == ([], True) and frame.get_by_role("radio", checked=True).count() == 0
    words.nth(2).hover()
    assert state() == (["dog"], False)
    frame.locator(".vrcda-readout").hover()
    assert state() == ([], True)
    words.first.click()
    frame.get_by_role("radio").last.hover()
    assert state() == (["man"], False)
    photo.click()
    assert state() == ([], True)


@pytest.mark.parametrize("place", [".vrcda-caption", ".vrcda-tiles", ".vrcda-tree"])
def test_an_arrow_goes_on_from_a_word_that_was_clicked_anywhere(show, place):
    frame = show(details())
    frame.locator(f"{place} [data-word='1']:not(path)").click()
    frame.page.keyboard.press("ArrowRight")
    assert frame.locator(".vrcda-readout b").inner_text() == "dog"


def test_a_model_may_give_attention_alone_or_nothing_but_words(show):
    words = {name: details()[name] for name in ("captions", "words", "word_log_probs", "boxes")}
    for values, readout in [
        (words | {"attention": details()["attention"]}, "man probability 50% · top region 70%"),
        (words | {"its_own_detail": np.ones(5)}, "man probability 50%"),
    ]:
        frame = show(values)
        frame.get_by_role("radio").first.click()
        assert frame.locator(".vrcda-readout").inner_text() == readout
        assert frame.locator(".vrcda-gate, .vrcda-draft, .vrcda-tree").count() == 0


def test_the_tree_nests_as_the_distances_say(show):
    tree = show(details()).get_by_role("img", name="((man 's) dog)")
    assert tree.locator(".vrcda-pair .vrcda-pair .vrcda-leaf span").all_inner_texts() == ["man", "'s"]
    assert tree.locator("small").all_inner_texts() == ["0.20", "0.10", "0.60"]


def test_an_empty_caption_is_said_to_be_so(show):
    frame = show(details(captions=[b""], words=[b""] * 5))
    assert "The caption is empty." in frame.locator(".vrcda").inner_text()


def test_markup_stays_text_in_a_notebook(show):
    words = ["</script><script>window.ran=1</script>", '"><img/src=x>', "<!--&amp;"]
    frame = show(details(captions=[" ".join(words)], words=words))
    assert frame.locator(".vrcda-tile b").all_inner_texts() == words
    assert [each.evaluate("window.ran") for each in frame.page.frames] == [None, None]


def test_a_thumbnail_is_upright_and_within_its_length():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (400, 800, 3), np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6  # Turned a quarter.
    url = pages.data_url(encoded(noise, "JPEG", exif=exif), 15_000)
    with Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) as small:
        assert small.height == 2 * small.width
    assert len(url) <= 15_000
