"""Searching, sorting and moving about in a report of 40 portrait photos, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.report import folders
from tests.report.seeing import PHONE, check_choosing_on_a_phone, in_view

pytestmark = pytest.mark.usefixtures("browser")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return folders.gallery_report(tmp_path_factory.mktemp("gallery"))


@pytest.fixture
def page(path, visit):
    return visit(path)


def names(page):
    return page.locator(".card .name").all_inner_texts()


def test_a_search_finds_whole_words_and_highlights_them(page):
    for query, found in {
        "man": {"a.jpg": ["Man", "man"], "snowman.jpg": ["man"]},
        "hat": {"a.jpg": ["hat"]},
        "woman that": {"b.jpg": ["woman", "that"]},
        '"man in a"': {"a.jpg": ["Man in  a"]},
        '"man in" "in a"': {"a.jpg": ["Man in", "  a"]},
        "man's": {"a.jpg": ["man’s"]},
        "caf": {},
        "cafe": {},
        "CAFÉ": {"c.jpg": ["cafe\u0301"]},
        "istanbul": {"c.jpg": ["İstanbul"]},
        "кот": {},
        "котёнок": {"c.jpg": ["Котёнок"]},
        "草地": {"d.jpg": ["草地"]},
        "tv": {"d.jpg": ["ＴＶ"]},
        "หมา": {"d.jpg": ["หมา"]},
        "लड़": {},
        "लड़का": {"d.jpg": ["लड़का"]},
        "(": {},
    }.items():
        page.get_by_role("searchbox").fill(query)
        marks = {
            card.locator(".name").inner_text(): card.locator("mark").all_text_contents()
            for card in page.locator(".card").all()
        }
        assert marks == found, query
    page.get_by_role("searchbox").fill("")
    assert page.locator("mark").count() == 0
    assert {*page.locator(".references li").all_text_contents()} >= {*folders.REFERENCES.values()}


def test_a_new_order_or_search_shows_the_top_of_the_new_list(page):
    for change in page.get_by_label("Worst").check, lambda: page.get_by_role("searchbox").fill("dog"):
        page.evaluate("scrollTo(0, 2500)")
        assert not in_view(page.locator(".card").first)
        change()
        assert len(names(page)) > 30 and in_view(page.locator(".card").first)


def test_back_and_reload_close_the_photo_and_keep_the_search_and_the_order(page):
    page.get_by_role("searchbox").fill("dog")
    page.get_by_label("Search in").select_option(label="in references")
    page.get_by_label("Name", exact=True).check()
    shown, dialog = names(page), page.get_by_role("dialog")
    assert shown[:3] == ["0.jpg", "1.jpg", "2.jpg"] and len(shown) == 35
    for leave in page.go_back, page.reload, lambda: page.keyboard.press("Escape"):
        page.locator(".name").first.click()
        page.get_by_role("button", name="Next").click()
        leave()
        expect(dialog).to_be_hidden()
        page.wait_for_function("history.state === null")
        assert (page.get_by_role("searchbox").input_value(), names(page)) == ("dog", shown)
    page.go_forward()
    expect(page.get_by_role("dialog", name="1.jpg")).to_be_visible()
    page.get_by_role("button", name="Close").click()
    page.wait_for_function("history.state === null")
    page.go_back()  # The photos that were closed have left no steps to go back through.
    assert page.url == "about:blank"


def test_closing_shows_the_photo_that_next_led_to(page):
    page.locator(".name").first.click()
    for _ in range(20):
        page.keyboard.press("n")
    page.go_back()
    expect(page.locator(".name").nth(20)).to_be_focused()
    expect(page.locator(".name").nth(20)).to_be_in_viewport()


def test_an_arrow_chooses_a_word_after_next(page):
    page.locator(".name").first.click()
    page.get_by_role("radio").last.click()
    page.get_by_role("button", name="Next").click()
    assert page.locator(".vrcda-view canvas").count() == 0
    for word in range(2):
        page.keyboard.press("ArrowRight")
        expect(page.locator(".vrcda-tile").nth(word)).to_be_checked()


def test_a_portrait_photo_on_a_phone(path, visit):
    page = visit(path, **PHONE)
    page.locator(".name").first.click()
    check_choosing_on_a_phone(page)


def test_a_photo_opens_while_other_text_is_selected(visit, path):
    page = visit(path)
    page.locator("h1").select_text()
    page.locator(".card img").first.dispatch_event("click")
    expect(page.locator("dialog")).to_be_visible()


def test_punctuation_around_words_changes_no_search(page):
    for marked, bare in {
        "kite.": "kite",
        "(kite)": "kite",
        "kite .": "kite",
        "'kite' — [hat]": "kite hat",
        '"woman that".': '"woman that"',
        "(“dog runs”),": '"dog runs"',
        '"hat, and the"': '"hat and the"',
        "(snowman.jpg)": "snowman.jpg",
    }.items():
        page.get_by_role("searchbox").fill(bare)
        expected = names(page)
        page.get_by_role("searchbox").fill(marked)
        assert names(page) == expected and 0 < len(expected) < 40, marked


def test_a_curve_is_read_by_keyboard(visit, path):
    figure = visit(path).locator(".phases figure").first
    figure.get_by_role("img").first.press("ArrowRight")
    expect(figure.locator("output")).to_contain_text("epoch 1: ")
