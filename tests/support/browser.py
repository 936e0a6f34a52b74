"""Headless Chromium, which can reach only this machine."""

import shutil

import pytest
from selenium import webdriver


def chromium(logs=("browser",)):
    program, driver = map(shutil.which, ("chromium", "chromedriver"))
    if not program or not driver:
        pytest.skip("this machine has no chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    # Its sandbox cannot start in a container, and the pages are our own.
    for flag in (
        "headless",
        "no-sandbox",
        "no-proxy-server",
        "disable-dev-shm-usage",
        "host-resolver-rules=MAP * ^NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", dict.fromkeys(logs, "ALL"))
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def emulate(browser, width=1200, scheme="light"):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)


def contrast_of(browser):
    """How much brighter the page's text is than its background, from -255 to 255."""

    def brightness(name):
        colour = browser.execute_script(f"return getComputedStyle(document.body).{name}")
        return sum(map(int, colour[4:-1].split(","))) / 3

    return brightness("color") - brightness("backgroundColor")
