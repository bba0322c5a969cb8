"""Uses the pages in the current folder as a reader would, in the browser that is named.

`tests/cli/browsers.rs` makes the pages. This prints the waveform command that the run's page offers.
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.support.wait import WebDriverWait

WARPS = "Warps of SM 0"

# The cells in which a word lies on more than one line.
SPLIT_WORDS = """
const split = [];
for (const cell of document.querySelectorAll("td, th")) {
  const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[\\w.,]+/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) split.push(word[0]);
    }
  }
}
return split;
"""


def start(browser: str) -> Any:
    """Starts a browser that prefers a dark page."""
    if browser == "firefox":
        firefox = webdriver.FirefoxOptions()
        firefox.add_argument("--headless")
        firefox.binary_location = str(shutil.which("firefox-esr"))
        firefox.enable_bidi = True
        firefox.set_preference("layout.css.prefers-color-scheme.content-override", 0)
        firefox.set_preference("general.smoothScroll", False)
        return webdriver.Firefox(firefox, webdriver.FirefoxService(shutil.which("geckodriver")))
    chromium = webdriver.ChromeOptions()
    chromium.add_argument("--no-sandbox")
    chromium.binary_location = str(shutil.which("chromium-headless-shell"))
    driver = webdriver.Chrome(chromium, webdriver.ChromeService(shutil.which("chromedriver")))
    dark = {"name": "prefers-color-scheme", "value": "dark"}
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [dark]})
    return driver


class Reader:
    def __init__(self, browser: str) -> None:
        self.browser = browser
        self.driver = start(browser)

    def open(self, page: str, address: str = "", width: int = 1280) -> None:
        if self.browser == "firefox":
            window = self.driver.current_window_handle
            size = {"width": width, "height": 800}
            self.driver.browsing_context.set_viewport(context=window, viewport=size)
        else:
            screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
            self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.driver.get("about:blank")
        self.driver.get(Path(page).resolve().as_uri() + address)

    def script(self, text: str, *arguments: Any) -> Any:
        return self.driver.execute_script(text, *arguments)

    def find(self, selector: str) -> Any:
        return self.driver.find_element("css selector", selector)

    def panel(self, name: str) -> Any:
        canvas = self.find(f"canvas[aria-label='{name}']")
        self.script("arguments[0].scrollIntoView({block: 'center'})", canvas)
        return canvas

    def wait(self, what: str, holds: Callable[[], object]) -> None:
        waiting = WebDriverWait(self.driver, 20, poll_frequency=0.05)
        waiting.until(lambda _: holds(), what)

    def range(self) -> tuple[int, int]:
        """The cycles in the address."""
        given = parse_qs(self.driver.current_url.partition("#")[2])
        return int(given.get("from", ["0"])[0]), int(given.get("to", ["0"])[0])

    def moves(self, what: str, act: Callable[[], None]) -> tuple[int, int]:
        """Acts, and returns the range on which the address settles."""
        before = self.range()
        act()
        command = self.find(".command code")

        def has_settled() -> bool:
            now = self.range()
            return now != before and f"--from {now[0]} --to {now[1]}" in command.text

        self.wait(what, has_settled)
        return self.range()

    def tip(self) -> str:
        return str(self.script("return document.querySelector('.tip').textContent"))

    def tip_box(self) -> tuple[float, float]:
        """The tooltip's left and top. It must lie within the window."""
        box = self.script("return document.querySelector('.tip').getBoundingClientRect().toJSON()")
        width, height = self.script("return [innerWidth, innerHeight]")
        assert 0 <= box["left"] < box["right"] <= width, box
        assert 0 <= box["top"] < box["bottom"] <= height, box
        return box["left"], box["top"]

    def tip_is_just_below(self, top: int) -> bool:
        return bool(self.tip()) and top < self.tip_box()[1] < top + 40

    def actions(self) -> Any:
        return ActionChains(self.driver, duration=50)


def use_the_mouse(reader: Reader) -> None:
    reader.open("run.html", "#from=6000&to=7000")
    blocks = reader.panel("blocks on SMs")
    reader.actions().move_to_element(blocks).perform()
    reader.wait("a tooltip", lambda: "of matmul" in reader.tip())
    first, last = reader.moves(
        "drag", reader.actions().drag_and_drop_by_offset(blocks, -200, 0).perform
    )
    assert 6150 < first < 6300 and abs(last - first - 1000) <= 1, (first, last)

    # The warps are a panel of their own, and share the view.
    origin = ScrollOrigin.from_element(reader.panel(WARPS))
    wheel = (
        reader.actions()
        .key_down(Keys.CONTROL)
        .scroll_from_origin(origin, 0, -150)
        .key_up(Keys.CONTROL)
    )
    inner = reader.moves("wheel", wheel.perform)
    assert first < inner[0] < inner[1] < last, inner
    select = (
        reader.actions()
        .key_down(Keys.SHIFT)
        .drag_and_drop_by_offset(reader.panel(WARPS), 90, 0)
        .key_up(Keys.SHIFT)
    )
    first, last = reader.moves("selection", select.perform)
    assert inner[0] < first < last < inner[1] and last - first < (inner[1] - inner[0]) / 8


def use_the_address(reader: Reader) -> str:
    reader.open("run.html", "#from=-5&to=0&unit=cycles")
    fields = [reader.find(f"input[name={name}]") for name in ("from", "to")]
    for field, text in zip(fields, ("6,000", "3.081 us"), strict=True):
        field.click()
        typing = reader.actions().key_down(Keys.CONTROL).send_keys("a").key_up(Keys.CONTROL)
        reader.moves("typing", typing.send_keys(text, Keys.ENTER).perform)
    assert reader.range() == (6000, 6100), reader.range()
    reader.driver.refresh()
    assert reader.find("input[name=to]").get_property("value") == "6,100"
    return str(reader.find(".command code").text)


def use_the_keys(reader: Reader) -> None:
    reader.open("run.html", "#from=6000&to=6100")
    reader.script("arguments[0].focus()", reader.panel("blocks on SMs"))
    tips = []
    for key in (Keys.TAB + Keys.TAB + Keys.TAB + Keys.RIGHT, Keys.RIGHT, Keys.DOWN, Keys.UP):
        reader.actions().send_keys(key).perform()
        tips.append(reader.tip())
    assert tips[0].startswith("partition 0 slot 0: matmul block (") and "matmul.ptx:" in tips[0], (
        tips
    )
    assert tips[1] != tips[0] and tips[2].startswith("partition 0 slot 1"), tips
    assert tips[3].startswith("partition 0 slot 0"), tips
    warps = reader.panel(WARPS)
    for top in (200, 300):
        reader.script(f"scrollBy(0, arguments[0].getBoundingClientRect().top - {top})", warps)
        reader.wait("the tooltip to follow", partial(reader.tip_is_just_below, top))
    first, last = reader.moves("zoom", reader.actions().send_keys("-").perform)
    assert abs(last - first - 200) <= 2


def use_a_finger(reader: Reader) -> None:
    reader.open("run.html", "#from=6000&to=7000", width=420)
    blocks = reader.panel("blocks on SMs")
    finger = ActionBuilder(reader.driver, mouse=PointerInput("touch", "finger"), duration=50)
    finger.pointer_action.move_to(blocks, 150, 0).pointer_down().pointer_up()
    finger.perform()
    reader.wait("a tap", lambda: "of matmul" in reader.tip())
    reader.tip_box()
    finger.pointer_action.move_to(blocks, 100, 0).pointer_down().move_by(-30, 0).move_by(
        -30, 0
    ).pointer_up()
    assert reader.moves("swipe", finger.perform)[0] > 6100


def follow_a_miss(reader: Reader) -> None:
    reader.open("frames.html")
    first, last = reader.moves("a link", reader.find("td a").click)
    assert first < last


def look_at_the_layout(reader: Reader) -> None:
    for page in ("run.html", "frames.html", "comparison.html", "proofs.html"):
        for width in (420, 1280):
            reader.open(page, width=width)
            assert reader.script("return document.documentElement.scrollWidth") <= width, (
                page,
                width,
            )
            assert reader.script(SPLIT_WORDS) == [], (page, width)
        paper = reader.script("return getComputedStyle(document.body).backgroundColor")
        assert paper == "rgb(20, 24, 30)", paper


def main() -> None:
    reader = Reader(sys.argv[1])
    try:
        print(use_the_address(reader))
        for use in (use_the_mouse, use_the_keys, use_a_finger, follow_a_miss, look_at_the_layout):
            use(reader)
    finally:
        reader.driver.quit()


if __name__ == "__main__":
    main()
