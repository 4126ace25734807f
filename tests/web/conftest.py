import shutil
import tempfile

import pytest
from playwright.sync_api import expect, sync_playwright

from riffd.daemon import standalone
from tests.web.serving import serving

_WITHOUT_A_GPU = ["--disable-gpu", "--disable-software-rasterizer"]  # Emulating one is slow.

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """One for each module, since no asynchronous test can run while Playwright's event loop does."""
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("`chromium` is not on PATH; .ci/run installs it")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        variables = {"HOME": folder, "PATH": "/usr/bin:/bin"}
        browser = playwright.chromium.launch(executable_path=chromium, env=variables, args=_WITHOUT_A_GPU)
        yield browser.new_context()
        browser.close()


@pytest.fixture
def page(browser):
    """It fails the test on a script error, a missing or blocked resource, or a request that leaves the machine."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(60_000)

    def on_message(message):
        is_page_status = message.text.startswith("Failed to load") and "/static/" not in message.location["url"]
        if message.type == "error" and not is_page_status:
            faults.append(message.text)

    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", on_message)
    page.on("response", lambda response: response.status != 500 or faults.append(response.url))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def site(home, monkeypatch):
    """Name it ahead of `page`, so that it outlasts it."""
    monkeypatch.setattr(standalone, "_IDLE_SECONDS", 0.5)
    with serving() as site:
        yield site
