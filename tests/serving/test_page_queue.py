"""The server's page with many photos, long names and a server that stops, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.report.seeing import PHONE
from tests.serving import scripted
from tests.serving.conftest import serving
from tests.serving.scripted import DOUBTFUL, save_photo
from tests.serving.test_page import drop, rows

# Whether the last place where a text stands in an element can be seen, from its first letter to its last.
_SHOWS = """(root, text) => {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode() && !walker.currentNode.data.includes(text));
  const node = walker.currentNode, start = node.data.lastIndexOf(text);
  return [start, start + text.length - 1].every((at) => {
    const range = new Range();
    range.setStart(node, at), range.setEnd(node, at + 1);
    const { x, y, width, height } = range.getBoundingClientRect();
    return document.elementFromPoint(x + width / 2, y + height / 2) === node.parentElement;
  });
}"""


@pytest.fixture(scope="module")
def url():
    with serving(scripted.versions()) as address:
        yield address


@pytest.fixture
def photos(tmp_path):
    return [save_photo(tmp_path / f"p{number}.png") for number in range(6)]


def answer_only(page, count):
    """Lets so many requests through. The list that is returned gets the others, unanswered."""
    held, turns = [], iter(range(count))
    page.route(
        "**/explain", lambda route: held.append(route) if next(turns, None) is None else route.continue_()
    )
    return held


def wait_for_one(page, held):
    for _ in range(600):
        if held:
            return held.pop()
        page.wait_for_timeout(50)
    pytest.fail("The page sent no further photo.")


@pytest.fixture
def status(page):
    return page.get_by_role("status")


def test_an_opened_row_has_its_own_name_and_its_doubt_is_spoken(page, status, photos, tmp_path):
    drop(page, save_photo(tmp_path / "dark.png", DOUBTFUL))
    expect(status).to_contain_text("Doubtful: 25% sure")
    assert "Doubtful" in status.aria_snapshot()
    drop(page, photos[1])
    expect(status).to_contain_text("p1.png: A cr")
    page.get_by_role("button", name="dark.png").click()
    assert status.text_content() == f"dark.png: {scripted.CAPTION} Doubtful: 25% sure"


def test_photos_that_were_not_tried_keep_their_rows(page, status, photos, tmp_path):
    (many := tmp_path / "many").mkdir()
    for number in range(203):
        save_photo(many / f"{number}.png")
    held = answer_only(page, 1)
    drop(page, many)
    wait_for_one(page, held).abort()
    expect(status).to_contain_text("Captioned 1 of 203 photos.")
    page.unroute_all()
    drop(page, photos[0])
    expect(page.locator("#list button")).to_have_count(2)
    notes = [note for _, note in rows(page)]
    assert len(notes) == 204 and "could not be sent" in notes[1]
    assert all(note.startswith("Not tried. The server") for note in notes[2:200])
    assert all(note.startswith("Not tried. This page takes 200") for note in notes[200:203])


def test_a_photo_waits_behind_a_batch_and_leaves_the_view_and_the_focus(page, status, photos):
    held = answer_only(page, 1)
    drop(page, *photos[:2])
    second = wait_for_one(page, held)
    page.get_by_role("radio").nth(1).click()
    drop(page, photos[2])
    expect(page.locator("#list li").nth(2)).to_have_text("p2.png Waiting…")
    second.continue_()
    wait_for_one(page, held).continue_()
    expect(status).to_have_text("Captioned 3 of 3 photos.")
    expect(page.get_by_role("radio").nth(1)).to_be_focused()
    expect(page.locator("[aria-current=true]")).to_contain_text("p0.png")


def test_cancel_stops_at_once_and_the_next_drop_works(page, status, photos):
    held, cancel = answer_only(page, 1), page.get_by_role("button", name="Cancel")
    drop(page, *photos[:3])
    wait_for_one(page, held)
    cancel.click()
    expect(status).to_have_text("Captioned 1 of 3 photos. Cancelled.")
    assert [note for _, note in rows(page)[1:]] == ["Not tried. Cancelled."] * 2
    drop(page, photos[3])
    wait_for_one(page, held).continue_()
    expect(status).to_contain_text("p3.png: A cr")
    expect(cancel).to_be_hidden()


def test_long_names_and_the_keyboard_on_a_phone(page, status, photos, tmp_path):
    page.set_viewport_size(PHONE)
    (folder := tmp_path / ("A long holiday " * 10)).mkdir()
    for photo in photos:
        photo.rename(folder / photo.name)
    drop(page, folder)
    expect(status).to_have_text("Captioned 6 of 6 photos.")
    page.focus("#list button")
    for number in range(1, 6):
        page.keyboard.press("Tab")
        for _ in "before", "after":
            row = page.locator("#list li").nth(number)
            assert row.evaluate(_SHOWS, f"p{number}.png") and row.evaluate(_SHOWS, scripted.CAPTION)
            page.keyboard.press("Enter")
    assert status.evaluate(_SHOWS, "p5.png")

    (bad := tmp_path / f"{'long ' * 40}end.jpg").write_text("junk")
    drop(page, bad)
    expect(status).to_contain_text("not a JPEG")
    for place in status, page.locator("#list li").last:
        assert place.evaluate(_SHOWS, "end.jpg") and place.evaluate(_SHOWS, "BMP or TIFF photo.")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
