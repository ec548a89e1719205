"""A Selenium driver that sends clicks, keys and drags to the dashboard and reads the rendered page."""

import json
import os
import shutil
import time
from pathlib import Path

from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, ChromeOptions, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from tests.support.dashboard_client import build_user_cookies

_VISIBLE_ELEMENTS_SCRIPT = (
    "[...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"
)
_PLOT_ELEMENT_SCRIPT = "document.querySelector('#graph .js-plotly-plot')"


def build_chrome_options():
    # Selenium would otherwise try to download a driver.
    os.environ.setdefault("SE_OFFLINE", "true")
    os.environ.setdefault("SE_CHROMEDRIVER", shutil.which("chromedriver") or "chromedriver")
    options = ChromeOptions()
    browser_path = (
        os.environ.get("DASH_TEST_CHROMEPATH") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    options.binary_location = browser_path or ""
    flags = "headless=new disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*flags.split(), "disable-sync", *["no-sandbox"] * is_root]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return options


class BrowserDriver:
    """Dashboard actions on a Selenium `web_driver`. Each wait fails after `timeout` seconds."""

    def __init__(self, web_driver, download_directory: Path, timeout=120, author="Reviewer", unit=""):
        #: The name and the unit that the user has chosen before the first page opens; "" for none.
        self.author, self.unit = author, unit
        self._has_user_cookies = False
        self.web_driver, self.download_directory, self.timeout = web_driver, download_directory, timeout
        download_directory.mkdir(exist_ok=True)
        web_driver.implicitly_wait(0)
        web_driver.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(download_directory)}
        )
        self.resize_viewport(1280, 720)

    def resize_viewport(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.web_driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def set_color_scheme(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.web_driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def run_script(self, source, *arguments):
        return self.web_driver.execute_script(source, *arguments)

    def wait_until(self, condition, description=""):
        wait = WebDriverWait(self.web_driver, self.timeout, 0.02, [StaleElementReferenceException])
        return wait.until(lambda _: condition(), f"Timed out waiting for {description or condition}")

    def wait_until_idle(self):
        """Wait until the command queue is empty and every panel is rendered."""
        is_idle = """const done = arguments[0];
            requestAnimationFrame(() => requestAnimationFrame(() => done(
                document.documentElement.dataset.queue === "idle" && document.getElementById("transfer")?.hidden
                && !document.querySelector(".dash-graph--pending, .dash-graph:not(:has(.main-svg))"))))"""
        self.wait_until(lambda: self.web_driver.execute_async_script(is_idle), "an idle page")

    def open_url(self, url):
        if not self._has_user_cookies:
            for name, value in build_user_cookies(self.author, self.unit).items():
                cookie = {"name": name, "value": value, "url": url, "path": "/"}
                self.web_driver.execute_cdp_cmd("Network.setCookie", cookie)
            self._has_user_cookies = True
        self.web_driver.get(url)
        self.wait_until_idle()

    def reload_page(self):
        self.open_url(self.web_driver.current_url)

    def find_visible_elements(self, selector):
        return self.run_script(f"return {_VISIBLE_ELEMENTS_SCRIPT}", selector)

    def wait_for_element(self, selector, text=""):
        """Return the first visible element that matches `selector` and starts with `text`."""
        source = f"return {_VISIBLE_ELEMENTS_SCRIPT}.find((each) => (each.innerText ?? '').startsWith(arguments[1]))"
        return self.wait_until(lambda: self.run_script(source, selector, text), f"{selector} {text}")

    def read_texts(self, selector):
        return self.run_script(f"return {_VISIBLE_ELEMENTS_SCRIPT}.map((each) => each.innerText)", selector)

    def read_text(self, selector):
        return "\n".join(self.read_texts(selector))

    def read_table(self, selector):
        """Return the values of each table row, keyed by the text in its first column."""
        rows = (line.split("\t") for line in self.read_texts(f"{selector} tbody tr"))
        return {row_label: values for row_label, *values in rows}

    def click_element(self, selector, text=""):
        self.wait_until(lambda: self.wait_for_element(selector, text).click() or True)
        self.wait_until_idle()

    def click_button(self, text):
        """Click the button, link, segment or checkbox whose label starts with `text`."""
        scope = '[role="dialog"] ' if self.find_visible_elements('[role="dialog"]') else ""
        self.click_element(
            f"{scope}:is(button, a, .mantine-SegmentedControl-label, .mantine-Checkbox-label)", text
        )

    def wait_for_navigation(self, action):
        """Call `action`, then wait until the URL changes and the new page is idle."""
        previous_url = self.web_driver.current_url
        action()
        self.wait_until(lambda: self.web_driver.current_url != previous_url, "navigation")
        self.wait_until_idle()

    def open_example(self, title):
        self.wait_for_navigation(self.wait_for_element(".example", title).click)

    def choose_files(self, *paths):
        file_input = self.web_driver.find_element(By.ID, "file-chooser")
        file_input.send_keys("\n".join(str(Path(path).resolve()) for path in paths))

    def upload_files(self, *paths, button_selector=".drop-zone"):
        self.wait_for_element(button_selector).click()
        self.wait_for_navigation(lambda: self.choose_files(*paths))

    def attach_table(self, path):
        self.wait_for_element("#table-chip [data-upload]").click()
        self.choose_files(path)
        self.wait_for_element('[role="dialog"], .notice.error')
        self.wait_until_idle()

    def press_keys(self, *keys, modifiers=()):
        actions = ActionChains(self.web_driver, duration=0)
        for key in modifiers:
            actions.key_down(key)
        actions.send_keys(*keys)
        for key in modifiers:
            actions.key_up(key)
        actions.perform()
        self.wait_until_idle()

    def _find_input(self, field):
        return self.wait_for_element(f"input[data-field={json.dumps(field)}]")

    def fill_field(self, field, text):
        self._find_input(field).send_keys(Keys.CONTROL, "a", Keys.NULL, str(text) or Keys.DELETE)
        self.wait_until_idle()

    def read_field(self, field):
        return self._find_input(field).get_attribute("value")

    def select_option(self, field, option):
        self._find_input(field).click()
        self.click_element('[role="option"]', option)

    def open_term(self, *features):
        if not self.find_visible_elements("#term-list"):
            self.click_button("Graphs")
        arguments = json.dumps(json.dumps({"term": features}), ensure_ascii=False)
        self.click_element(f"#term-list [data-arguments={arguments}]")

    def select_range(self, low="", high="", axis_index=0):
        self.fill_field(f"select.low.{axis_index}", low)
        self.fill_field(f"select.high.{axis_index}", high)

    def open_tool(self, label):
        self.click_element("#toolbar .tool", label)

    def apply_edit(self, reason="Clinical judgement"):
        self._find_input("reason").send_keys(reason, Keys.ENTER)
        self.wait_until_idle()
        assert self.read_text("#notice").startswith("Applied"), self.read_text("#notice") or self.read_text(
            "#tool-status"
        )

    def read_figure(self):
        return self.run_script(
            f"return JSON.parse(JSON.stringify({{data: {_PLOT_ELEMENT_SCRIPT}.data, layout: "
            f"{_PLOT_ELEMENT_SCRIPT}.layout}}))"
        )

    def convert_to_pixels(self, x, y=None):
        """Return the viewport coordinates of the data point (`x`, `y`); `y` defaults to the axis midpoint."""
        source = f"""const plot = {_PLOT_ELEMENT_SCRIPT}, box = plot.getBoundingClientRect();
            const {{xaxis, yaxis}} = plot._fullLayout;
            const [x, y] = arguments, up = y === null ? yaxis._length / 2 : yaxis.d2p(y);
            return [box.left + xaxis._offset + xaxis.d2p(x), box.top + yaxis._offset + up].map(Math.round)"""
        return self.run_script(source, x, y)

    def drag_pointer(self, start, end, before_release=None):
        actions = ActionChains(self.web_driver, duration=10)
        pointer = actions.w3c_actions.pointer_action
        pointer.move_to_location(*start).pointer_down()
        pointer.move_to_location(*((a + b) // 2 for a, b in zip(start, end, strict=True))).move_to_location(
            *end
        )
        if before_release:
            actions.perform()
            before_release()
        pointer.pointer_up()
        actions.perform()
        self.wait_until_idle()

    def drag_x_range(self, low, high):
        self.drag_pointer(self.convert_to_pixels(low), self.convert_to_pixels(high))

    def download_file(self, action) -> Path:
        """Call `action` and return the path of the download that it starts."""
        existing_paths = set(self.download_directory.iterdir())
        action()

        def find_completed_download():
            new_paths = set(self.download_directory.iterdir()) - existing_paths
            # Chromium reserves the final name with an empty file while it still writes the partial one.
            if any(path.suffix == ".crdownload" or path.name[0] == "." for path in new_paths):
                return None
            return next((path for path in new_paths if path.stat().st_size), None)

        return self.wait_until(find_completed_download, "a download")

    def download_export(self, to="json") -> Path:
        self.click_button("Export")
        arguments = json.dumps(json.dumps({"to": to}))
        return self.download_file(
            lambda: self.click_element(f"[role=dialog] [data-command=export][data-arguments={arguments}]")
        )

    def read_console_errors(self):
        return [line["message"] for line in self.web_driver.get_log("browser") if line["level"] == "SEVERE"]

    def save_screenshot(self, path):
        time.sleep(0.3)
        self.web_driver.save_screenshot(str(path))
