"""The local server's web page, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.serving import odd_photos

_HAND_OVER = """([how, name, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name));
  const [Kind, key] = how === "drop" ? [DragEvent, "dataTransfer"] : [ClipboardEvent, "clipboardData"];
  document.body.dispatchEvent(new Kind(how, { [key]: data, bubbles: true, cancelable: true }));
}"""
expect.set_options(timeout=60_000)


@pytest.fixture
def page(browser, url):
    """It must ask nothing of any other host, and raise no error."""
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


def test_a_model_of_imported_features_says_why_not(browser, feature_url, photos):
    with browser.new_page() as page:
        page.goto(feature_url)
        hand_over(page, "choose", "dog.png", photos[0].read_bytes())
        expect(page.get_by_role("status")).to_contain_text("trained on imported features")
