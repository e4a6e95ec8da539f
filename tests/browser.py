"""Chromium, which can reach nothing but loopback."""

import os
import shutil

import pytest
from selenium import webdriver

QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def chromium(profile, *, scripts=True):
    """Without `scripts`, a page's own don't run. The driver's still do."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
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
    browser = webdriver.Chrome(options, webdriver.ChromeService(driver))
    browser.set_window_size(1200, 1000)
    return browser
