"""Chromium, which can reach nothing but loopback."""

import os
import shutil

from selenium import webdriver

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
DRIVER = shutil.which("chromedriver")
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# A phone's screen and a desktop's, in CSS pixels.
PHONE, DESKTOP = (390, 844), (1200, 1000)


def resize(browser, size):
    """A window can't be as narrow as a phone."""
    metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def chromium(profile, *, scripts=True):
    """Without `scripts`, a page's own don't run. The driver's still do."""
    options = webdriver.ChromeOptions()
    options.binary_location = PROGRAM
    hosts = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in (*QUIET.split(), f"--user-data-dir={profile}", hosts):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    if not scripts:
        options.add_experimental_option(
            "prefs", {"profile.managed_default_content_settings.javascript": 2}
        )
    # With the driver's path given, Selenium downloads nothing and sends no statistics.
    browser = webdriver.Chrome(options, webdriver.ChromeService(DRIVER))
    browser.set_window_size(1200, 1000)
    return browser
