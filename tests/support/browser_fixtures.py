"""Headless Chromium from the system's own package, driven by Playwright."""

import shutil

import pytest

from support.needs import missing


# Playwright keeps an event loop running in its thread, so it must not outlive the module that uses it.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    executable = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not executable:
        missing("`chromium` on PATH")
    with sync_playwright() as playwright:
        # No name resolves, so the browser can reach only the servers that tests start on loopback.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        with playwright.chromium.launch(
            executable_path=executable, args=[rules, "--no-proxy-server"]
        ) as chromium:
            yield chromium


@pytest.fixture
def page(browser):
    """A fresh tab. The test fails if it raises a script error, opens a dialog or calls another host."""
    faults = []

    def on_dialog(dialog):
        faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def on_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            faults.append(f"request: {request.url}")

    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(f"script: {error}"))
        tab.on("dialog", on_dialog)
        tab.on("request", on_request)
        yield tab
    assert faults == []
