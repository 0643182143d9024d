"""The local server's web page, in Chromium."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.report.seeing import PHONE, check_choosing_on_a_phone, in_view
from tests.serving import odd_photos

_HAND_OVER = """([how, name, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name));
  const [Kind, key] = how === "drop" ? [DragEvent, "dataTransfer"] : [ClipboardEvent, "clipboardData"];
  document.body.dispatchEvent(new Kind(how, { [key]: data, bubbles: true, cancelable: true }));
}"""
expect.set_options(timeout=60_000)


def hand_over(page, how, name, content):
    if how == "choose":
        page.set_input_files("#file", {"name": name, "mimeType": "image/png", "buffer": content})
    else:
        page.evaluate(_HAND_OVER, [how, name, list(content)])


@pytest.mark.parametrize("how", ["drop", "paste", "choose"])
def test_a_photo_gets_its_caption_draft_and_attention(how, page, model):
    tiff = odd_photos.GOOD["cmyk.tiff"][0]  # A format that the browser itself cannot show.
    caption = model.describe(tiff)
    hand_over(page, how, "scan.tiff", tiff)
    expect(page.locator(".vrcda-caption")).to_contain_text(caption.text)
    expect(page.locator(".vrcda-draft")).to_contain_text(caption.draft)
    expect(page.get_by_alt_text(caption.text)).to_have_js_property("naturalWidth", 48)
    tiles = page.get_by_role("radio")
    assert tiles.locator("b").all_text_contents() == caption.words
    assert tiles.locator("canvas").count() == len(caption.words)
    tiles.last.click()
    expect(page.locator(".vrcda-readout")).to_contain_text(f"β {caption.beta[-1]:.2f}")


def test_a_bad_file_is_named_as_text_and_the_next_one_works(page, photos, expected):
    page.set_viewport_size({"width": 360, "height": 700})
    hand_over(page, "drop", "<img src=x>.jpg", b"junk")
    expect(page.get_by_role("status")).to_contain_text("<img src=x>.jpg: The file is not a JPEG")
    assert page.locator("img").count() == 0
    hand_over(page, "drop", "good.png", photos[0].read_bytes())
    expect(page.locator(".vrcda-caption")).to_contain_text(expected[0])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def drop(page, *paths):
    """Drops files and folders as the desktop does. A script cannot make up a folder."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
    for kind in "dragEnter", "dragOver", "drop":
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 100, "data": data})


def rows(page):
    return [row.split("\n", 1) for row in page.locator("#list li").all_inner_texts()]


def test_three_photos_get_a_caption_each(page, photos, expected):
    drop(page, *photos[:3])
    expect(page.get_by_role("status")).to_have_text("Captioned 3 of 3 photos.")
    assert rows(page) == [[photo.name, text] for photo, text in zip(photos[:3], expected, strict=False)]
    expect(page.locator(".vrcda-caption [dir]")).to_have_text(expected[0])
    page.get_by_role("button", name=photos[2].name).click()
    expect(page.locator(".vrcda-caption [dir]")).to_have_text(expected[2])
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("radio").first).to_be_checked()


def test_a_folders_photos_get_a_caption_each_and_the_rest_is_counted(page, photos, expected, tmp_path):
    (tmp_path / "trip" / "day").mkdir(parents=True)
    drop(page, tmp_path / "trip")
    expect(page.get_by_role("status")).to_have_text("That folder holds no photos.")
    contents = {"10.JPG": photos[0], "2.png": photos[1], "day/x.heic": photos[2], ".hidden.jpg": photos[3]}
    for name, photo in contents.items():
        (tmp_path / "trip" / name).write_bytes(photo.read_bytes())
    for name in "notes.txt", "3.jpg":
        (tmp_path / "trip" / name).write_text("junk")
    drop(page, tmp_path / "trip")
    expect(page.get_by_role("status")).to_have_text("Captioned 3 of 4 photos. Passed over 1 other file.")
    found = rows(page)
    assert "not a JPEG" in found.pop(1)[1]
    assert found == [
        ["trip/2.png", expected[1]],
        ["trip/10.JPG", expected[0]],
        ["trip/day/x.heic", expected[2]],
    ]


def test_a_screen_reader_is_told_the_caption(page, photos, expected):
    hand_over(page, "choose", "dog.png", photos[0].read_bytes())
    status = page.get_by_role("status")
    expect(status).to_contain_text(expected[0])
    assert expected[0] in status.aria_snapshot()


def test_the_photo_is_plain_and_an_arrow_goes_on_from_a_clicked_word(page, photos):
    hand_over(page, "choose", "dog.png", photos[0].read_bytes())
    expect(page.locator(".vrcda-readout")).to_contain_text("Choose a word")
    assert page.locator(".vrcda-view canvas").count() == 0
    page.locator(".vrcda-caption [data-word]").first.click()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("radio").nth(1)).to_be_checked()


def test_a_portrait_photo_on_a_phone(page, photos):
    page.set_viewport_size(PHONE)
    Image.open(photos[0]).resize((300, 400)).save(portrait := io.BytesIO(), "PNG")
    hand_over(page, "choose", "dog.png", portrait.getvalue())
    page.locator(".vrcda").wait_for()
    check_choosing_on_a_phone(page)


def test_a_server_that_hangs_shows_on_a_scrolled_page(page, photos, expected):
    page.set_viewport_size({"width": 800, "height": 300})
    page.clock.install()
    status = page.get_by_role("status")
    hand_over(page, "drop", "old.png", photos[0].read_bytes())
    expect(status).to_contain_text(expected[0])
    page.evaluate("scrollTo(0, 10000)")
    assert page.evaluate("scrollY") > 250

    page.route("**/explain", lambda route: None)  # Never answered.
    hand_over(page, "drop", "new.png", photos[1].read_bytes())
    expect(status).to_have_text("Captioning new.png…")
    assert in_view(status)
    page.clock.fast_forward(11_000)
    expect(status).to_contain_text("No answer after 10 s")
    page.clock.fast_forward(110_000)
    expect(status).to_contain_text("new.png: No answer came in 120 s")
    assert in_view(status) and page.locator("#list li").count() == 2

    page.unroute_all()
    hand_over(page, "drop", "new.png", photos[1].read_bytes())
    expect(page.locator(".vrcda-caption")).to_contain_text(expected[1])


def test_a_model_of_imported_features_says_why_not(browser, feature_url, photos):
    with browser.new_page() as page:
        page.goto(feature_url)
        hand_over(page, "choose", "dog.png", photos[0].read_bytes())
        expect(page.get_by_role("status")).to_contain_text("trained on imported features")


def test_the_list_grows_and_each_bad_file_gets_its_own_message(page, photos, expected):
    for name, content in {"0.png": photos[0].read_bytes(), "empty.jpg": b"", "a.rtf": b"{\\rtf1"}.items():
        hand_over(page, "drop", name, content)
    hand_over(page, "drop", "1.png", photos[1].read_bytes())
    expect(page.locator("#list li:nth-child(4) button")).to_be_visible()
    texts = [text for _, text in rows(page)]
    assert texts[::3] == expected[:2] and "empty" in texts[1] and "not a photo" in texts[2]


def test_six_photos_and_a_long_name_leave_the_caption_and_the_photo_in_view(page, photos):
    page.set_viewport_size(PHONE)
    drop(page, *photos[:6])
    expect(page.get_by_role("status")).to_have_text("Captioned 6 of 6 photos.")
    assert in_view(page.locator(".vrcda-caption")) and in_view(page.locator(".vrcda-view .vrcda-picture"))
    hand_over(page, "drop", f"{'long ' * 40}.png", photos[0].read_bytes())
    expect(page.locator("#list button")).to_have_count(7)
    page.evaluate("scrollTo(0, 300)")
    assert in_view(page.locator(".vrcda-caption")) and in_view(page.locator(".vrcda-view .vrcda-picture"))
