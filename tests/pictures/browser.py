"""Headless Chromium, which opens files and notes every error and request that they cause."""

import contextlib
import json
import shutil
from pathlib import Path
from typing import Any, Iterator

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement

FLAGS = ["--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"]


class Browser:
    def __init__(self, driver: webdriver.Chrome):
        self.driver = driver
        self.url = ""

    def open(self, path: Path, width: int = 1280, height: int = 900, scheme: str = "light") -> None:
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})
        self.driver.get("about:blank")
        self.faults()
        self.url = path.as_uri()
        self.driver.get(self.url)
        self.settle()

    def reload(self) -> None:
        self.driver.refresh()
        self.settle()

    def settle(self) -> None:
        """Graphs are drawn a frame after they learn their width."""
        self.driver.execute_async_script("""
            const wait = (n) => n ? requestAnimationFrame(() => wait(n - 1)) : arguments[0]();
            wait(3);""")

    def faults(self) -> list[str]:
        """Since the last call: console messages, and requests for anything but the file."""
        events = [json.loads(entry["message"])["message"]
                  for entry in self.driver.get_log("performance")]
        urls = [event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"]
        return ([entry["message"] for entry in self.driver.get_log("browser")]
                + [url for url in urls if url not in (self.url, "data:,")])

    def run(self, script: str, *args: Any) -> Any:
        return self.driver.execute_script(script, *args)

    def find(self, selector: str) -> WebElement:
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector: str) -> list[str]:
        return self.run("return [...document.querySelectorAll(arguments[0])]"
                        ".map((element) => element.textContent)", selector)

    def text(self, selector: str) -> str:
        return self.texts(selector)[0]

    def with_text(self, selector: str, text: str) -> WebElement:
        return self.driver.find_elements(By.CSS_SELECTOR, selector)[
            self.texts(selector).index(text)]

    def box(self, element: WebElement) -> dict[str, float]:
        return self.run("return arguments[0].getBoundingClientRect().toJSON()", element)

    def style(self, element: WebElement, name: str) -> str:
        return self.run("return getComputedStyle(arguments[0])[arguments[1]]", element, name)

    def can_read(self, selector: str, text: str) -> bool:
        """Whether the element has the text on one line, and nothing cuts a part of it off."""
        return self.run("""
            const [element, text] = [document.querySelector(arguments[0]), arguments[1]];
            const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
            while (walker.nextNode() && !walker.currentNode.data.includes(text));
            const node = walker.currentNode, at = node.data?.indexOf(text) ?? -1;
            if (at < 0) return false;
            const range = new Range();
            range.setStart(node, at);
            range.setEnd(node, at + text.length);
            const box = range.getBoundingClientRect();
            if ([...range.getClientRects()].some((part) => part.top !== box.top)) return false;
            element.scrollIntoView({block: 'center'});
            const {left, right, top, bottom} = range.getBoundingClientRect();
            return [left + 1, right - 1].every((x) =>
                document.elementFromPoint(x, (top + bottom) / 2) === node.parentElement);
            """, selector, text)

    def point_at(self, element: WebElement, click: bool = False) -> None:
        """With the mouse's own events, which reach only what is on top."""
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        box = self.box(element)
        for kind in ["mouseMoved", "mousePressed", "mouseReleased"][:3 if click else 1]:
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {
                "type": kind, "x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2,
                "button": "none" if kind == "mouseMoved" else "left", "clickCount": 1})
        self.settle()

    def click(self, element: WebElement) -> None:
        self.point_at(element, click=True)

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromedriver")
    if not program:
        raise RuntimeError("chromedriver is missing: run `sudo .ci/packages test`")
    options = webdriver.ChromeOptions()
    for flag in FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(service=Service(program), options=options) as driver:
        yield Browser(driver)
