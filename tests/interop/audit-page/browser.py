"""Chromium or Firefox through WebDriver, with ways to wait for what a page shows."""

import base64
import os
import shutil
import subprocess
import time

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.print_page_options import PrintOptions

TIMEOUT_SECONDS = 90
ENVIRONMENT = {**os.environ, "TZ": "Asia/Shanghai"}


def chromium(downloads):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.add_argument("--headless")
    options.add_argument("--disable-gpu")
    options.add_argument("--disable-background-networking")
    options.add_argument("--disable-component-update")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.enable_bidi = True
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"), env=ENVIRONMENT))


def firefox(downloads):
    options = webdriver.FirefoxOptions()
    options.binary_location = os.path.realpath(shutil.which("firefox-esr") or shutil.which("firefox"))
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    options.enable_bidi = True
    return webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"), env=ENVIRONMENT))


def eventually(ask, holds=bool):
    """Asks until the answer holds, and returns it."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            answer = ask()
            if holds(answer):
                return answer
        except WebDriverException as error:
            answer = error.msg
        assert time.monotonic() < deadline, f"gave up waiting; the last answer was {answer!r}"
        time.sleep(0.05)


class Browser:
    def __init__(self, name, folder):
        self.folder, self.downloads = folder, folder / "downloads"
        self.downloads.mkdir(parents=True)
        self.driver = {"chromium": chromium, "firefox": firefox}[name](self.downloads)
        self.script_errors = []
        self.driver.script.add_javascript_error_handler(lambda error: self.script_errors.append(error.text))
        self.resize(1280, 800)

    def resize(self, width, height):
        viewport = {"width": width, "height": height}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport)

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector):
        return eventually(lambda: self.driver.find_element(By.CSS_SELECTOR, selector), lambda it: it.is_displayed())

    def shows(self, selector, *texts):
        """Waits until the first match shows every text, and returns all that it shows."""
        return eventually(
            lambda: self.driver.find_element(By.CSS_SELECTOR, selector).text,
            lambda shown: all(text in shown for text in texts),
        )

    def counts(self, selector, count):
        eventually(lambda: len(self.all(selector)), lambda found: found == count)

    def type(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def press(self, label):
        path = f"//button[starts-with(normalize-space(), '{label}')]"
        eventually(lambda: self.driver.find_element(By.XPATH, path), lambda it: it.is_displayed()).click()

    def download(self, label, name):
        """Presses a button, and returns the file that it saves."""
        file = self.downloads / name
        file.unlink(missing_ok=True)
        self.press(label)

        def is_whole():
            unfinished = [*self.downloads.glob("*.part"), *self.downloads.glob("*.crdownload")]
            return file.exists() and file.stat().st_size > 0 and not unfinished

        eventually(is_whole)
        return file

    def printed_pages(self):
        """The text of each page of an A4 printout."""
        options = PrintOptions()
        options.page_width, options.page_height = 21.0, 29.7
        pdf = self.folder / "printed.pdf"
        pdf.write_bytes(base64.b64decode(self.driver.print_page(options)))
        return subprocess.check_output(["pdftotext", "-raw", pdf, "-"], text=True).split("\f")[:-1]
