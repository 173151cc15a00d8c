import html
import json
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

import opspec.numpy as ops
from opspec._site import examples, op_page, rules
from opspec._site.scoreboard import Scoreboard
from opspec.codegen.project import built_in_project, find_project
from opspec.conformance.audit.findings import read_audit
from opspec.conformance.audit.in_worker import printed_by
from opspec.conformance.audit.situations import OF_ROUNDING
from opspec.conformance.reports.report import joined, read_json
from opspec.conformance.tpu.results import Compiled, TpuReport

HOSTILE = "<script>x</script> `a` {{ 7*7 }} {ref}`b` *c* | \\ &amp;"


def visible(path):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", path.read_text())).split())


def test_a_page_shows_the_spec_with_its_text_as_text(scratch, opspec):
    scratch.edit_spec("Pick elements by index.", f"|\n  {HOSTILE}")
    scratch.edit_spec('"ids{at} = {ids} is not in [0, {rows})"', '"<script>y</script> `` {{z}}"')
    scratch.edit_spec("types:", "aliases: [Choose]\ntypes:")
    scratch.edit_spec("side:", "side_:"), scratch.edit_kernel("side", "side_")
    opspec("generate")
    opspec("conform", "--json", "report.json")
    assert opspec("docs", "--out", "site", "--report", "report.json").status == 0
    page = scratch.root / "site/ops/pick.html"
    summary = HOSTILE.replace("`a`", "a").replace("`b`", "b")
    assert summary in visible(scratch.root / "site/ops/all-ops.html")
    for text in (
        summary,
        "<script>y</script> `` {{z}}",
        "0 <= ids < rows",
        "float32",
        "[picks...]",
        "# y = [3, 1]",
        "def pick(x, ids, scale)",
        "✓ passes",
    ):
        assert text in visible(page)
    assert not any(re.search("<script>[xy]", each.read_text()) for each in page.parent.iterdir())
    for rule in ("id-in-range", "x-rank", "ids-array", "side--type", "known-shape"):
        assert f'id="{rule}"' in page.read_text()
    names = (scratch.root / "site/_static/ops.js").read_text()
    assert '"aliases":["Choose"]' in names and '"id-in-range"' in names

    mine = scratch.write("site/CNAME", "kept")
    assert opspec("docs", "--out", "site").status == 0
    assert mine.exists()
    assert "✓ passes" not in visible(page)


def test_a_folder_that_is_not_a_site_is_left_alone(scratch, opspec):
    assert opspec("docs", "--out", "specs").status == 2
    assert [path.name for path in (scratch.root / "specs").iterdir()] == ["demo"]


@pytest.mark.slow
def test_one_rule_changes_the_binding_the_cases_and_the_page(scratch, opspec):
    def everything():
        (
            opspec("generate"),
            opspec("conform", "--json", "report.json"),
            opspec("docs", "--out", "site"),
        )
        coverage = json.loads((scratch.root / "report.json").read_text())["coverage"]["pick"]
        binding = scratch.generated()[f"{scratch.package}/numpy/_demo.py"]
        return (
            "rows < 5" in visible(scratch.root / "site/ops/pick.html"),
            "rows >= 5" in binding,
            coverage["rules"].get("few", 0) > 0,
        )

    assert everything() == (False, False, False)
    scratch.edit_spec(
        "examples:", "  few: {require: rows < 5, raise: ShapeError, message: Too many.}\nexamples:"
    )
    assert everything() == (True, True, True)


def test_no_shard_and_no_old_report_makes_a_failing_op_look_well(scratch, opspec):
    opspec("generate"), opspec("conform", "--json", "old.json")
    scratch.edit_kernel("x[ids] *", "x[ids] * 2 *")
    for number in (1, 2):
        opspec("conform", "--shard", f"{number}/2", "--json", f"{number}.json")
    assert "each of 2 shards" in opspec("docs", "--report", "2.json").err
    shards = [read_json(scratch.root / f"{number}.json") for number in (1, 2)]
    failed = sum(row.failed for report in shards for row in report.rows)
    assert Scoreboard(find_project(), joined(shards), TpuReport()).overview.rows["pick"] == [
        f"✗ {failed} failed"
    ]
    scratch.edit_spec("[float32, int32]", "[float16, float32, int32]")
    board = Scoreboard(find_project(), [read_json(scratch.root / "old.json")], TpuReport())
    assert (board.outdated, board.overview.rows["pick"]) == (["pick"], ["not run"])


def test_no_page_of_the_users_is_dropped(scratch, opspec):
    scratch.write("docs/guide/deep.md", "# Deep\n\n[Broken](nowhere.md)\n")
    assert "docs/guide/deep.md:3" in opspec("docs").err
    scratch.write("docs/porting.md", "# Mine\n")
    assert "rename the one in" in opspec("docs").err


def test_sigterm_ends_sphinx_and_leaves_nothing(scratch, opspec, tmp_path):
    opspec("generate")
    (temp := tmp_path / "temp").mkdir()
    # A Sphinx that says who it is, and never ends.
    mock = "import os, pathlib, time\npathlib.Path('pid').symlink_to(str(os.getpid()))\ntime.sleep(600)"
    scratch.write("mock/sphinx.py", mock)
    paths = os.pathsep.join(filter(None, [str(scratch.root / "mock"), os.getenv("PYTHONPATH")]))
    settings = os.environ | {"TMPDIR": str(temp), "PYTHONPATH": paths}
    run = subprocess.Popen([sys.executable, "-m", "opspec", "docs"], env=settings)
    while not Path("pid").is_symlink():
        assert run.poll() is None
        time.sleep(0.05)
    run.terminate()
    assert run.wait() == -signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.kill(int(os.readlink("pid")), 0)
    assert not list(temp.iterdir())


def test_an_example_that_cannot_be_evaluated_is_located(scratch, opspec):
    scratch.edit_spec("< rows\n", "< rows // 0\n")
    scratch.edit_spec("gives: {y: [3, 1]}", "raises: id-in-range")
    assert "pick.yaml:21:5: error: this example cannot run" in opspec("docs").err


def test_a_reference_module_that_opspec_lacks_has_no_definition(scratch):
    scratch.replace("pyproject.toml", "backends", 'references = "opspec.absent"\nbackends')
    project = find_project()
    assert op_page.definition(project, project.ops["pick"]) == ""


def test_the_scoreboard_keeps_compiling_for_a_tpu_apart_from_running():
    project = built_in_project()
    programs = [
        Compiled("gather", "v5e:2x2", 1, 100, "", memory=10),
        Compiled("gather", "v5e:2x2", 1, 100, "", error="No.", limitation="A reason."),
        Compiled("top_k", "v5e:2x2", 1, 100, "", error="No."),
        Compiled("tpu_embedding_step", "v5e:2x2", 4, 100, "", memory=10),
    ]
    board = Scoreboard(project, [], TpuReport({"libtpu": "1"}, programs))
    grid = board.overview
    assert grid.columns[-1] == "Compiles for TPU"
    assert grid.rows["gather"] == [*["not run"] * 4, "✓ 1 △ 1"]
    names = ("top_k", "unique", "xla_send_tpu_embedding_gradients", "configure_tpu_embedding")
    assert [grid.rows[name][-1] for name in names] == [
        "✗ 1 failed",
        "not run",
        "✓ 1",
        "\N{EN DASH}",
    ]
    assert [(n.op, n.reason) for n in board.limitations] == [("gather", "A reason.")]


def test_a_backend_without_an_op_has_a_dash():
    project = built_in_project()
    board, op = Scoreboard(project, [], TpuReport()), project.ops["configure_tpu_embedding"]
    torch = next(backend for backend in project.backends if backend.name == "torch")
    assert board.overview.rows[op.name][:4] == [*["not run"] * 3, "\N{EN DASH}"]
    assert set(board.by_mode(torch).rows[op.name]) == {"\N{EN DASH}"}
    assert board.support(op)["PyTorch"] == {"\N{EN DASH} does not have this op": []}


def test_every_id_that_the_runtime_raises_with_is_on_a_page(checkout):
    source = "".join(path.read_text() for path in checkout.glob("runtimes/**/*.py"))
    whole = set(re.findall(r'\.error\(\s*(?:[\w.]+,\s*)?"([a-z-]+)"', source))
    suffixes = set(re.findall(r'rule_of\(name, "(\w+)"', source))
    assert {"known-shape", "has-kernel"} <= whole and {"array", "writable"} <= suffixes
    built_in = built_in_project().ops
    foreign = replace(built_in["gather"], kernel_is_foreign=True)
    ids = {rule for op in (*built_in.values(), foreign) for rule in rules.rule_ids(op)}
    assert whole <= ids
    assert suffixes <= {rule.rpartition("-")[2] for rule in ids}


def test_each_example_runs_as_it_is_printed():
    project = built_in_project()
    for op in project.ops.values():
        assert op.examples, op.name
        for example, entry in zip(op.examples, examples.example_entries(project, op), strict=True):
            try:
                exec(entry.tabs["NumPy"], {})
                rule = None
            except Exception as error:
                rule = error.rule
            assert rule == example.raises


def test_the_code_of_an_examples_object_makes_its_bytes():
    examples = (example for op in built_in_project().ops.values() for example in op.examples)
    for name, each in {pair for example in examples for pair in example.objects.items()}:
        exec(each.code, made := {})
        assert made[name].serialize() == each.value


def test_help_gives_the_departures_and_what_each_rule_requires():
    text = " ".join(ops.ctc_greedy_decode.__doc__.split())
    op = built_in_project().ops["ctc_greedy_decode"]
    assert all(" ".join(departure.split()) in text for departure in op.departures)
    assert all(f"{rule}: " in text for rule in op.rule_errors)


@pytest.mark.slow
def test_each_entry_of_the_porting_guide_runs_as_printed(checkout):
    audit, frameworks = read_audit(checkout / "docs/audit.json"), set()
    findings = [finding for each in audit.ops.values() for finding in each]
    entries = [(finding, native) for finding in findings for native in finding.natives]
    assert all(native.script or "process" in native.result for _, native in entries)
    for call in (call for calls in audit.calls.values() for call in calls):
        exec(call.source, {})
    for finding, native in (pair for pair in entries if pair[1].script):
        frameworks.add(native.framework)
        printed = printed_by(None, native.script)
        # How a framework rounds, and orders a NaN, depends on the CPU.
        by_cpu = finding.situation.endswith((*OF_ROUNDING[:-1], "NaN"))
        assert printed is not None and (by_cpu or printed == native.printed), native.script
    assert frameworks == {"NumPy", "JAX", "TensorFlow", "PyTorch"}


def test_a_runtime_has_its_counts_apart_and_each_fault_its_script(scratch, opspec):
    fault = {"message": HOSTILE, "cases": 2, "dtypes": ["float32"], "script": "assert found == 7"}
    result = {"op": "pick", "runtime": "openvino", "call": "Gather", "passed": 5, "faults": [fault]}
    result |= {"differences": {"It wraps.": 3}, "unsupported": 4, "refusals": [HOSTILE]}
    scratch.write("scores/demo.json", json.dumps({"format": 1, "results": [result]}))
    opspec("generate")
    assert opspec("docs", "--out", "site", "--runtimes", "scores").status == 0
    assert "✓ 5 ✗ 2 ≠ 3 ∅ 4" in visible(scratch.root / "site/scoreboard.html")
    page = visible(scratch.root / "site/runtimes/pick.html")
    assert all(text in page for text in (HOSTILE, "assert found == 7", "It wraps."))
