import pytest


@pytest.fixture
def visit(browser):
    """Opens a file in Chromium. A script's error, or any request beyond the file, fails the test."""
    context, problems = browser.new_context(offline=True), []

    def open_file(path, width=1280, height=800):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or problems.append(request))
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert not problems
