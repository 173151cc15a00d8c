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

import opspec.numpy as ops
from opspec import errors
from opspec._cli import main
from opspec._site.rules import rule_ids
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
DASH = "\N{EN DASH}"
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
    requests, problems = [], []
    expect.set_options(timeout=60_000)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        sync_playwright() as playwright,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(
            base_url=address,
            permissions=["clipboard-read", "clipboard-write"],
            reduced_motion="reduce",
        )
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", problems.append)
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        yield page
        browser.close()
        server.shutdown()
    assert not problems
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
    for name, op in OPS.items():
        anchors = Counter(re.findall(r' id="([^"]+)"', (site / f"ops/{name}.html").read_text()))
        assert not [rule for rule in rule_ids(op) if anchors[rule] != 1], name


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
    }
    for selector, texts in wanted.items():
        for text in texts:
            expect(page.locator(selector)).to_contain_text(text)

    def cells(op):
        return page.locator(f"#all-backends [data-op={op}] td")

    expect(cells("gather")).to_have_text(["not run", "✗ 2 failed", "not run", "not run", "✓ 1"])
    expect(cells("unique")).to_have_text(["not run"] * 5)
    expect(cells("configure_tpu_embedding")).to_have_text([*["not run"] * 3, DASH, DASH])
    expect(page.locator(".nearness .worst")).to_have_count(2)
    cells("gather").get_by_role("link").click()
    expect(page.locator(":target")).to_contain_text(MESSAGE)
    cells("top_k").get_by_role("link").click()
    expect(page.locator(":target")).to_contain_text("XLA sorts otherwise.")


def follow_the_libraries_cells(page, site):
    visit(page, "scoreboard.html")
    cells = page.locator("#real-libraries td a, #other-runtimes td a").evaluate_all(
        """links => links.map(link => [
            link.getAttribute("href"),
            link.closest("tr").dataset.op,
            link.closest("tbody").rows[0].cells[link.parentElement.cellIndex].textContent,
        ])"""
    )
    assert len(cells) > 100
    for link, op, column in cells:
        path, anchor = link.split("#")
        assert path.endswith(f"/{op}.html")
        heading = re.search(f'id="{anchor}">\\n.*<h2>([^<]*)', (site / path).read_text())[1]
        assert heading.removeprefix("In ") == column

    page.locator("#real-libraries [data-op=attention] a[href*=keras]").click()
    expect(page.locator(":target > h2")).to_be_in_viewport()
    expect(page.locator(":target")).to_contain_text('os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"')
    expect(page.locator(":target")).not_to_contain_text("jax")


def read_the_scoreboard_on_a_phone(page):
    visit(page, "scoreboard.html", 390)
    expect(page.locator("#all-backends [data-op]:visible")).to_have_count(len(OPS))
    clipped = """boxes => boxes.filter(box =>
        box.scrollHeight > box.clientHeight + 1 ||
        box.scrollWidth > box.clientWidth + 1 && box.previousElementSibling.hidden
    ).length"""
    assert page.locator(".table-wrapper").evaluate_all(clipped) == 0

    page.locator("#all-backends").get_by_role("link", name="JAX", exact=True).click()
    expect(page.locator("#jax-by-mode")).to_contain_text("Under jax.vmap")
    expect(page.get_by_text("Scroll sideways").last).to_be_visible()
    row = page.locator("[data-op]").last
    row.locator("td").last.scroll_into_view_if_needed()
    expect(row.locator("td").last).to_be_in_viewport()
    expect(row.locator("th")).to_be_in_viewport()


def filter_the_ops(page, path):
    def shown():
        return set(page.locator("[data-op]:visible").evaluate_all("r => r.map(e => e.dataset.op)"))

    visit(page, path)
    box, status = page.get_by_label("Filter the ops"), page.locator(".op-filter [role=status]")
    families = page.locator(".families a:visible")
    everything = shown()
    assert len(everything) > 100
    for text, wanted in {
        "SEGMENT_m": {"segment_max", "segment_mean", "segment_min"},
        "convolution": {name for name, op in OPS.items() if op.family == "convolution"},
        "torch.nn.functional.rms_norm": {"rms_norm"},
        "tf.raw_ops.GatherV2": {"gather"},
        "jnp.take": {"gather", "take_along_axis"},
        "sdpa": {"attention"},
    }.items():
        box.fill(text)
        assert shown() == wanted
    expect(status).to_have_text(f"1 of {len(everything)} ops")
    expect(families).to_have_text(["transformer"])
    titles = page.locator("#ops h2:visible, .family:visible > :first-child").all_inner_texts()
    assert {title.strip("¶\n") for title in titles} == {"transformer"}

    box.fill("<b>no such op")
    expect(status).to_have_text("No op matches “<b>no such op”. Search the whole site")
    assert not shown()
    assert not page.locator("details:visible, .families a:visible").count()
    box.press("Escape")
    assert shown() == everything
    page.keyboard.type("conv\n")
    expect(page.locator("h1")).to_have_text(re.compile("^(Porting )?conv¶$"))


def read_without_javascript(page):
    plain = page.context.browser.new_page(java_script_enabled=False)
    plain.goto(urllib.parse.urljoin(page.url, "/ops/all-ops.html"))
    assert not plain.locator(".op-filter").is_visible()
    assert plain.locator("[data-op]:visible").count() == len(OPS)
    plain.close()


# Each page's body is laid out in one frame, at three widths, which is far quicker than visits.
_OVERFLOWING = """async paths => {
    const frame = document.body.appendChild(document.createElement("iframe")), found = [];
    await new Promise(loaded => Object.assign(frame, {onload: loaded, src: "index.html"}));
    const root = frame.contentDocument.documentElement, parser = new DOMParser();
    const bodies = await Promise.all(paths.map(async path =>
        parser.parseFromString(await (await fetch(path)).text(), "text/html").querySelector(".main")
    ));
    for (const width of [390, 1024, 1366]) {
        frame.style.width = `${width}px`;
        bodies.forEach((body, n) => {
            root.querySelector(".main").replaceWith(body);
            // On a phone the theme scrolls the article, not the page. A heading juts out by 8 px.
            const article = body.querySelector("article");
            if (root.scrollWidth > root.clientWidth || article.scrollWidth > article.clientWidth + 8)
                found.push([paths[n], width]);
        });
    }
    return found;
}"""


def find_overflow(page, site):
    visit(page, "index.html")
    paths = sorted(path.relative_to(site).as_posix() for path in site.rglob("*.html"))
    assert len(paths) > 100
    assert page.evaluate(_OVERFLOWING, paths) == []


def search_as_a_reader(page):
    visit(page, "search.html?q=ResourceGather", 390)
    expect(page.locator(".search-summary")).to_contain_text("finished")
    results = page.locator("#search-results li > a")
    expect(results.first).to_have_text("resource_gather")
    expect(results.filter(has_text=re.compile("^resource_gather"))).to_have_count(1)
    results.first.click()
    expect(page).to_have_title("resource_gather - opspec")
    assert page.evaluate("[location.hash, scrollY]") == ["", 0]

    visit(page, "search.html?q=" + urllib.parse.quote(raised(ops.gather, [1], [[0], [0, 0]])), 390)
    results.first.click()
    expect(page.locator(":target")).to_have_text("indices-array")
    expect(page.locator(":target")).to_be_in_viewport()
    header = page.locator(".mobile-header").bounding_box()
    assert page.locator(":target").bounding_box()["y"] >= header["y"] + header["height"]


def raised(function, *arguments):
    with pytest.raises(errors.OpError) as caught:
        function(*arguments)
    return str(caught.value)


def search_for_each_name(page):
    visit(page, "search.html")
    page.wait_for_function("Search.hasIndex()")
    assert not [
        title for title in page.evaluate("Search._index.titles") if re.search("[<&]", title)
    ]
    wanted = {}
    for op in OPS.values():
        for name in (*op.mirrors.values(), *op.aliases):
            wanted.setdefault(name, set()).add(f"ops/{op.name}")
        rule = next(reversed(op.rule_errors), "known-shape")
        wanted[f"{op.name}: it is wrong [{rule}]"] = {f"ops/{op.name}#{rule}"}
    wanted |= {name: {f"ops/{name}"} for name in OPS}
    traceback = 'File "gather.py", line 3, in sum\nopspec.errors.OutOfRangeError: '
    firsts = {
        "jnp.take": "porting/gather",
        "jax.numpy.take(x, i)": "porting/gather",
        "keras.ops.rms_normalization": "porting/rms_norm",
        "F.embedding_bag": "porting/embedding_lookup_ragged",
        "torch.nn.functional.rms_norm": "ops/rms_norm",
        "tf.raw_ops.GatherV2": "ops/gather",
        "opspec.jax.segment_sum": "ops/segment_sum",
        "TopK": "ops/top_k",
        "RMSNormalization": "ops/rms_norm",
        "[index-in-range]": "ops/gather#index-in-range",
        "index-in-range": "ops/gather#index-in-range",
        "gather_nd index-in-range": "ops/gather_nd#index-in-range",
        traceback + raised(ops.gather_nd, [1], [[7]]): "ops/gather_nd#index-in-range",
        "Writing a backend": "writing-a-backend",
    }
    wanted |= {query: {first} for query, first in firsts.items()}
    # The last of Sphinx's results is shown first.
    found = page.evaluate(
        """queries => queries.map(query => Search._performSearch(...Search._parseQuery(query))
            .reverse().map(([page, title, anchor]) => page + anchor))""",
        list(wanted),
    )
    results = dict(zip(wanted, found, strict=True))
    assert not [(q, places[:1]) for q, places in results.items() if not wanted[q] & {*places[:1]}]
    assert all(len({place.split("#")[0] for place in each}) == len(each) for each in found)
    assert results["jnp.take"][1] == "ops/gather"


def test_the_site(site, page, subtests):
    """It is one test, so that parallel workers do not each build the site."""
    checks = {
        "the files and links": lambda: read_the_site(site),
        "a reader finds an op, switches a tab and follows a rule": lambda: follow_a_reader(page),
        "the scoreboard gives reasons and commands": lambda: read_the_scoreboard(page),
        "a library's cell opens its faults": lambda: follow_the_libraries_cells(page, site),
        "a phone reaches every cell": lambda: read_the_scoreboard_on_a_phone(page),
        **{
            f"the filter narrows {path}": functools.partial(filter_the_ops, page, path)
            for path in ("ops/all-ops.html", "porting.html", "scoreboard.html")
        },
        "without JavaScript every op is listed": lambda: read_without_javascript(page),
        "a result opens at its title or its rule": lambda: search_as_a_reader(page),
        "no page overflows": lambda: find_overflow(page, site),
        "each name finds its op first": lambda: search_for_each_name(page),
    }
    for name, check in checks.items():
        with subtests.test(name):
            check()
