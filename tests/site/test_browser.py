"""The project's own site, as a reader uses it."""

import functools
import http.server
import re
import shutil
import threading
import urllib.parse
import zlib

import pytest
from playwright.sync_api import expect, sync_playwright

from opspec.codegen.project import built_in_project


def broken_links(site):
    pages = {path: path.read_text() for path in site.rglob("*.html")}
    for path, text in pages.items():
        for link in re.findall(
            r'<(?:a|link|script|img)\b[^>]*\b(?:href|src)="(?!https?:)([^"]+)"', text
        ):
            parts = urllib.parse.urlsplit(link)
            target = (path.parent / parts.path).resolve() if parts.path else path
            if not target.exists() or (
                parts.fragment and f'id="{parts.fragment}"' not in pages[target]
            ):
                yield path.name, link


@pytest.fixture
def address(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_reader_finds_an_op_switches_a_tab_and_follows_a_rule(
    checkout, monkeypatch, tmp_path, opspec, address
):
    monkeypatch.chdir(checkout)
    assert opspec("docs", "--out", tmp_path, "--audit", "docs/audit.json").status == 0
    assert {path.stem for path in tmp_path.glob("ops/*.html")} >= set(built_in_project().ops)
    assert not list(broken_links(tmp_path))
    inventory = zlib.decompress((tmp_path / "objects.inv").read_bytes().split(b"\n", 4)[4]).decode()
    assert {"opspec.jax.gather", "ops/gather:index-in-range"} <= set(inventory.split())

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the site builds; to drive it too, install Chromium")
    requests, errors = [], []
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto(address)
        page.get_by_placeholder("Search").fill("segment_sum")
        page.keyboard.press("Enter")
        page.locator("#search-results a[href*='ops/segment_sum.html']").first.click()
        expect(page.locator("h1")).to_contain_text("segment_sum")

        on_jax = page.locator("pre", has_text="import opspec.jax as ops").first
        expect(on_jax).to_be_hidden()
        page.locator(".sd-tab-label", has_text="JAX").first.click()
        expect(on_jax).to_be_visible()

        page.locator(".toc-tree").get_by_role("link", name="id-in-range").click()
        expect(page).to_have_url(re.compile("#id-in-range$"))
        expect(page.locator("#id-in-range")).to_be_in_viewport()
        expect(page.locator("#id-in-range")).to_contain_text("OutOfRangeError")
        browser.close()
    assert not errors
    assert all(url.startswith(address) for url in requests)
