"""The pages in headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="Chromium is not installed")
def test_pages_open_with_no_error_request_or_broken_picture(finished):
    pages, requests, errors = [finished / "report.html", finished.with_name("sent") / "gallery.html"], [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"]).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        for path in pages:
            page.goto(path.as_uri())
            widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert len(widths) > 20
            assert min(widths) > 0
            for width in (1280, 390):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri() for path in pages]
