import html
import re

from opspec._site import op_page
from opspec.codegen.project import built_in_project

HOSTILE = "<script>x</script> `a` {{ 7*7 }} {ref}`b` *c* | \\ &amp;"


def visible(path):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", path.read_text())).split())


def test_a_page_shows_the_spec_with_its_text_as_text(scratch, opspec):
    scratch.edit_spec("Pick elements by index.", f"|\n  {HOSTILE}")
    scratch.edit_spec('"ids{at} = {ids} is not in [0, {rows})"', '"<script>y</script> `` {{z}}"')
    opspec("generate")
    opspec("conform", "--json", "report.json")
    assert opspec("docs", "--out", "site", "--report", "report.json").status == 0
    page = scratch.root / "site/ops/pick.html"
    for text in (
        HOSTILE,
        "<script>y</script> `` {{z}}",
        "0 <= ids < rows",
        "float32",
        "[picks...]",
        "# y = [3, 1]",
        "def pick(x, ids, scale)",
        "✓ passes",
    ):
        assert text in visible(page)
    assert not re.search("<script>[xy]", page.read_text())
    assert 'id="id-in-range"' in page.read_text()

    mine = scratch.write("site/CNAME", "kept")
    assert opspec("docs", "--out", "site").status == 0
    assert mine.exists()
    assert "✓ passes" not in visible(page)


def test_a_folder_that_is_not_a_site_is_left_alone(scratch, opspec):
    assert opspec("docs", "--out", "specs").status == 2
    assert [path.name for path in (scratch.root / "specs").iterdir()] == ["demo"]


def test_the_projects_own_site_builds_without_warnings(checkout, monkeypatch, tmp_path, opspec):
    monkeypatch.chdir(checkout)
    assert opspec("docs", "--out", tmp_path).status == 0
    assert {path.stem for path in tmp_path.glob("ops/*.html")} >= set(built_in_project().ops)


def test_each_example_runs_as_it_is_printed():
    project = built_in_project()
    for op in project.ops.values():
        for example, entry in zip(op.examples, op_page.example_entries(project, op), strict=True):
            try:
                exec(entry.tabs["NumPy"], {})
                rule = None
            except Exception as error:
                rule = error.rule
            assert rule == example.raises
