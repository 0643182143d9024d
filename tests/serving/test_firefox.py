"""Both pages in a stock Firefox, through Selenium. Playwright drives only a build of its own."""

import shutil

import pytest
from PIL import Image

from tests.report import folders
from tests.report.seeing import IN_VIEW

pytestmark = pytest.mark.slow

# geckodriver turns off updates and telemetry. With these, Firefox cannot look up any host by itself.
_NO_NETWORK = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "browser.region.network.url": "",
}


class Firefox:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url, width=1280, height=800):
        self.driver.browsing_context.set_viewport(
            context=self.driver.current_window_handle, viewport={"width": width, "height": height}
        )
        self.driver.get(url)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        return [element.get_property("textContent") for element in self.all(selector)]

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.driver, 60, 0.05).until(
            lambda driver: driver.execute_script(f"return {condition}")
        )

    def press_right(self):
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.driver).send_keys(Keys.ARROW_RIGHT).perform()

    def chosen(self):
        return [int(tile.get_attribute("data-word")) for tile in self.all("[aria-checked=true]")]

    def in_view(self, *selectors):
        script = f"return ({IN_VIEW})(arguments[0])"
        return all(self.driver.execute_script(script, self.all(selector)[0]) for selector in selectors)


@pytest.fixture(scope="module")
def firefox():
    webdriver = pytest.importorskip("selenium.webdriver")
    program, geckodriver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (program and geckodriver):
        pytest.skip("needs firefox and geckodriver on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("-headless")
    for name, value in _NO_NETWORK.items():
        options.set_preference(name, value)
    # Given the driver's path, Selenium does not start its manager, which downloads drivers.
    with webdriver.Firefox(options, webdriver.FirefoxService(geckodriver)) as driver:
        yield Firefox(driver)


def check_choosing_on_a_phone(firefox):
    firefox.wait("document.querySelector('.vrcda')?.style.getPropertyValue('--shape')")
    parts = (".vrcda-caption", ".vrcda-view .vrcda-picture", ".vrcda-readout")
    assert firefox.in_view(*parts) and not firefox.all(".vrcda-view canvas")
    firefox.all(".vrcda-caption [data-word]")[0].click()
    firefox.press_right()
    assert firefox.chosen() == [1] and firefox.all(".vrcda-view canvas")
    firefox.all(".vrcda-leaf")[0].click()
    assert firefox.chosen() == [0] and firefox.in_view(*parts)


def test_the_report(firefox, tmp_path):
    report = folders.gallery_report(tmp_path).as_uri()
    firefox.open(report)
    [search] = firefox.all("[type=search]")
    search.send_keys("man")
    assert sorted(firefox.texts("mark")) == ["Man", "man", "man"]
    assert sorted(firefox.texts(".card .name")) == ["a.jpg", "snowman.jpg"]
    search.clear()
    search.send_keys("dog")
    firefox.driver.execute_script("scrollTo(0, 2500)")
    firefox.all("[value=worst]")[0].click()
    assert firefox.in_view(".card")

    shown = firefox.texts(".card .name")
    for leave in firefox.driver.back, firefox.driver.refresh:
        firefox.all(".name")[0].click()
        firefox.all("#next")[0].click()
        firefox.press_right()
        assert firefox.chosen() == [0]
        leave()
        firefox.wait("history.state === null && !document.querySelector('dialog').open")
        assert firefox.texts(".card .name") == shown and len(shown) == 35

    firefox.open(report, 390, 720)
    firefox.all(".name")[0].click()
    check_choosing_on_a_phone(firefox)


def test_the_servers_page(firefox, url, photos, expected, tmp_path):
    firefox.open(url)
    firefox.all("#file")[0].send_keys("\n".join(map(str, photos[:3])))
    firefox.wait("document.querySelector('#status').textContent === 'Captioned 3 of 3 photos.'")
    assert firefox.texts("#list [dir]") == expected[:3]

    firefox.open(url, 390, 720)
    Image.open(photos[0]).resize((300, 400)).save(tmp_path / "portrait.png")
    firefox.all("#file")[0].send_keys(str(tmp_path / "portrait.png"))
    check_choosing_on_a_phone(firefox)
    assert firefox.texts("#status") == [f"portrait.png: {firefox.texts('.vrcda-caption [dir]')[0]}"]
