"""What a reader can really see of a page. The tests of the server's page use it too."""

PHONE = {"width": 390, "height": 720}

IN_VIEW = """at => {
    const { left, right, top, bottom } = at.getBoundingClientRect();
    return [top + 3, bottom - 3].every(y => at.contains(document.elementFromPoint((left + right) / 2, y)));
}"""


def in_view(locator):
    """Whether the element is inside the window from top to bottom, with nothing lying over it."""
    return locator.evaluate(IN_VIEW)


def check_choosing_on_a_phone(page):
    """Caption, photo and chosen word are in view at first, and stay so whichever word is chosen where."""
    photo = page.locator(".vrcda-view .vrcda-picture")
    parts = [page.locator(".vrcda-caption"), photo, page.locator(".vrcda-readout")]
    page.locator(".vrcda[style*='--shape']").wait_for()  # The photo has loaded.
    box = photo.bounding_box()
    assert abs(box["width"] / box["height"] - 3 / 4) < 0.01  # A portrait, and not squashed.
    assert all(map(in_view, parts))
    for word in page.get_by_role("radio").last, page.locator(".vrcda-leaf").first:
        word.click()
        assert all(map(in_view, [*parts, word]))
        assert page.locator(".vrcda-readout b").inner_text() == word.inner_text().split()[0]
