"""The project's own site, as a reader uses it."""

import functools
import http.server
import re
import shutil
import threading
import urllib.parse
import zlib
from collections import Counter

import pytest
from playwright.sync_api import expect, sync_playwright

from opspec._cli import main
from opspec.codegen.project import built_in_project
from opspec.conformance.reports import report as reports
from opspec.conformance.reports.documents import plain, write_document
from opspec.conformance.tpu.results import Compiled, TpuReport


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


OPS = built_in_project().ops
MESSAGE = "output[2] is 7, expected 3 <b>and " + "long_" * 40
RERUN = "--op gather --backend jax --mode jit --case 0123456789"


def write_reports(folder):
    """A failure, a limitation, unchecked cases, an outdated op, and what the TPU's compiler said."""
    ops = {name: reports.declared(op) for name, op in OPS.items()}
    report = reports.Report("quick", 3, [1], 1, ops | {"unique": {"rules": [], "dtypes": []}})
    report.rows = [
        reports.Row(op, backend.name, mode.name, 12_345, nearness=Counter({"0.001": 9, "0.25": 1}))
        for op in ("softmax", "unique", max(OPS, key=len))
        for backend in built_in_project().backends
        for mode in backend.modes
    ]
    report.rows += [
        reports.Row("gather", "jax", "jit", 5, failed=2),
        reports.Row(
            "top_k", "tensorflow", "xla", 5, known=4, unchecked=Counter({"it is a tie": 6})
        ),
    ]
    report.failures = [
        reports.Failure(
            "gather", "jax", "jit", "value", MESSAGE, count=2, rerun=RERUN, script="import this"
        )
    ]
    report.limitations = [
        reports.LimitationTally("", "XLA sorts otherwise.", "top_k", "tensorflow", 4, 4)
    ]
    reports.write_json(report, folder / "report.json")
    programs = [
        Compiled("gather", "v5e:2x2", 1, 100, "gather(...)", memory=10),
        Compiled("one_hot", "v5e:2x2", 1, 100, "one_hot(...)", error="Out of registers."),
    ]
    write_document(
        folder / "tpu.json", {"format": 1, **plain(TpuReport({"libtpu": "1"}, programs))}
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built outside the checkout, as an installed copy builds it."""
    folder = tmp_path_factory.mktemp("site")
    write_reports(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["docs", "--out", "html", "--report", "report.json", "--tpu", "tpu.json"]) == 0
    return folder / "html"


@pytest.fixture(scope="module")
def page(site):
    """A browser's page, which may ask only this site for anything, and may show no error."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("to drive the site, install Chromium")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    requests, errors = [], []
    expect.set_options(timeout=60_000)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        sync_playwright() as playwright,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(base_url=address, permissions=["clipboard-read", "clipboard-write"])
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page
        browser.close()
        server.shutdown()
    assert not errors
    assert all(url.startswith(address) for url in requests)


def visit(page, path, width=1400):
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(path)


def read_the_site(site):
    assert {path.stem for path in site.glob("ops/*.html")} >= set(OPS)
    assert (site / "check-a-kernel.html").exists()
    assert not list(broken_links(site))
    inventory = zlib.decompress((site / "objects.inv").read_bytes().split(b"\n", 4)[4]).decode()
    assert {"opspec.jax.gather", "ops/gather:index-in-range"} <= set(inventory.split())


def follow_a_reader(page):
    visit(page, "index.html")
    page.locator(".highlight-sh").first.hover()
    page.locator("button.copybtn").first.click()
    assert page.evaluate("navigator.clipboard.readText()").startswith("pip install")
    page.get_by_placeholder("Search").fill("segment_sum")
    page.keyboard.press("Enter")
    page.locator("#search-results a").first.click()
    expect(page.locator("h1")).to_have_text(re.compile("^segment_sum"))

    on_jax = page.locator("pre", has_text="import opspec.jax as ops").first
    expect(on_jax).to_be_hidden()
    page.locator(".sd-tab-label", has_text="JAX").first.click()
    expect(on_jax).to_be_visible()

    page.locator(".toc-tree").get_by_role("link", name="id-in-range").click()
    expect(page.locator("#id-in-range")).to_be_in_viewport()
    expect(page.locator("#id-in-range")).to_contain_text("OutOfRangeError")
    page.get_by_role("link", name="how the frameworks' own ops differ").click()
    expect(page.locator("#the-matching-calls")).to_contain_text("jax.ops.segment_sum(")


def read_the_scoreboard(page):
    visit(page, "scoreboard.html")
    wanted = {
        "#failures": [
            MESSAGE,
            f"opspec conform {RERUN}",
            "Out of registers.",
            "opspec tpu --op one_hot",
        ],
        "#known-limitations": ["4 cases", "XLA sorts otherwise.", "--mode xla --seed 3"],
        "#unchecked-cases": ["6: it is a tie", "opspec conform --op top_k --backend tensorflow"],
        "#scoreboard": ["The rules or dtypes of unique have changed"],
        "#real-libraries": ["Liger Kernel"],
        "#jax-by-mode": ["Under jax.vmap"],
    }
    for selector, texts in wanted.items():
        for text in texts:
            expect(page.locator(selector)).to_contain_text(text)
    rows = page.locator("#all-backends tr")
    expect(rows.filter(has_text=re.compile(r"^gather\s")).locator("td").last).to_have_text("✓ 1")
    expect(rows.filter(has_text=re.compile(r"^unique\s"))).not_to_contain_text("✓")
    expect(rows.locator("a.failed[href='#failures']").first).to_have_text("✗ 2 failed")
    expect(page.locator(".nearness .worst")).to_have_count(2)

    box = page.locator("#jax-by-mode > .table-wrapper")
    box.evaluate("box => { box.scrollIntoView({behavior: 'instant'}); box.scrollTo(9999, 9999); }")
    expect(box.locator("th").last).to_be_in_viewport()
    expect(box.locator("tr").last.locator("td").first).to_be_in_viewport()


# Each page is laid out in frames of the three widths, which is far quicker than a visit at each.
_OVERFLOWING = """async paths => {
    const frame = document.body.appendChild(document.createElement("iframe")), found = [];
    for (const path of paths) {
        await new Promise(loaded => Object.assign(frame, {onload: loaded, src: path}));
        for (const width of [390, 1024, 1366]) {
            frame.style.width = `${width}px`;
            const root = frame.contentDocument.documentElement;
            if (root.scrollWidth > root.clientWidth) found.push([path, width]);
        }
    }
    return found;
}"""


def find_overflow(page, site):
    visit(page, "index.html")
    paths = sorted(path.relative_to(site).as_posix() for path in site.rglob("*.html"))
    assert len(paths) > 100
    assert page.evaluate(_OVERFLOWING, paths) == []


def search_for_each_name(page):
    visit(page, "search.html")
    page.wait_for_function("Search.hasIndex()")
    names = {"jnp.take": {"gather"}, "tf.raw_ops.GatherV2": {"gather"}}
    for op in OPS.values():
        for name in (*op.mirrors.values(), *op.aliases):
            names.setdefault(name, set()).add(op.name)
    names |= {name: {name} for name in OPS}
    # The last of Sphinx's results is shown first.
    first = "name => Search._performSearch(...Search._parseQuery(name)).pop()?.[0]"
    found = page.evaluate(f"names => names.map({first})", [*names, "params-array"])
    firsts = zip(names, found, strict=False)
    assert not [(n, at) for n, at in firsts if at not in {f"ops/{op}" for op in names[n]}]
    assert "params" in OPS[found[-1].removeprefix("ops/")].arguments


def test_the_site(site, page, subtests):
    """It is one test, so that parallel workers do not each build the site."""
    checks = {
        "the files and links": lambda: read_the_site(site),
        "a reader finds an op, switches a tab and follows a rule": lambda: follow_a_reader(page),
        "the scoreboard gives reasons and commands": lambda: read_the_scoreboard(page),
        "no page overflows": lambda: find_overflow(page, site),
        "each name finds its op first": lambda: search_for_each_name(page),
    }
    for name, check in checks.items():
        with subtests.test(name):
            check()
