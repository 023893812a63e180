"""The SVG and the HTML page in Debian's Firefox, driven by conda-forge's geckodriver."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.firefox.service import Service

from browser import Browser
from drawing import output
from harness import workload_command
from test_versions import install


@pytest.fixture(scope="module", name="browser")
def running_firefox(tmp_path_factory):
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    options.add_argument("-headless")
    # Its own requests for updates and the like go to a closed port of this machine.
    for name, value in {"type": 1, "http": "127.0.0.1", "http_port": 9, "ssl": "127.0.0.1",
                        "ssl_port": 9, "failover_direct": False}.items():
        options.set_preference(f"network.proxy.{name}", value)
    service = Service(str(install("geckodriver") / "bin/geckodriver"),
                      log_path=str(tmp_path_factory.mktemp("firefox") / "log"))
    with webdriver.Firefox(service=service, options=options) as driver:
        driver.set_window_size(1280, 1000)
        yield Browser(driver)


@pytest.mark.parametrize("extension", ["svg", "html"])
def test_a_graph_opens_and_zooms(browser, tmp_path, extension):
    panel = "#holders" if extension == "html" else ""

    def audit():
        return browser.with_text(f"{panel} .frame", "ledger_audit")

    def share():
        return (browser.box(audit())["width"]
                / browser.box(browser.find(f"{panel} .frames"))["width"])

    path = tmp_path / f"page.{extension}"
    path.write_bytes(output(f"--{extension}", "--holders", "--",
                            *workload_command("ledger", seconds=0.5)))
    browser.driver.get(path.as_uri())
    browser.settle()
    assert 0.1 < share() < 0.6
    browser.run("arguments[0].scrollIntoView({block: 'center'})", audit())
    audit().click()
    browser.settle()
    assert share() == pytest.approx(1, abs=0.01)
