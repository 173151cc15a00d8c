import json
import re
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

RESULT = "return x[ids] * x.dtype.type(scale)"


@pytest.fixture(autouse=True)
def generated(scratch, opspec):
    opspec("generate")


def test_a_right_kernel_passes_with_every_rule_and_dtype_covered(opspec):
    result = opspec("conform")
    assert result.status == 0
    assert re.search(r"pick +pass 1 +pass \d+ +8/8 +2/2", result.out)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("return x[ids] * x.dtype.type(scale + (ids.size > 2))", r"y\[.*\] is 2(\.0)?, expected 1"),
        ("return (x[ids] * scale).astype('float64')", "y has dtype float64, expected"),
        ("return x[ids].ravel() * x.dtype.type(scale)", "y has shape"),
        ("return (x[ids] * x.dtype.type(scale)).tobytes()", "not one of the backend's tensors"),
        (
            "y = x[ids] * x.dtype.type(scale); x.flags.writeable and x.fill(7); return y",
            "changed its input",
        ),
        ("raise KeyError('oops')", "raised KeyError: 'oops'"),
    ],
)
def test_a_wrong_kernel_fails(scratch, opspec, kernel, message):
    scratch.edit_kernel(RESULT, kernel)
    result = opspec("conform")
    assert result.status == 1
    assert re.search(message, result.out)


@pytest.mark.parametrize(
    ("package", "old", "new", "message"),
    [
        ("numpy", "if scale < 1:", "if False:", "raised nothing, expected InvalidArgumentError"),
        ("numpy", "between(0, ", "between(-(2**40), ", "raised nothing, expected OutOfRangeError"),
        ("numpy", '"scale-range"', '"other"', "[other], expected"),
        ("numpy", "at least 1", "at least one", "at least one"),
        ("shapes", "describe(picks,", "describe((1,),", "the shape function gives"),
    ],
)
def test_a_missing_or_wrong_check_fails(scratch, opspec, package, old, new, message):
    scratch.replace(f"PACKAGE/{package}/_demo.py", old, new)
    result = opspec("conform")
    assert result.status == 1
    assert message in result.out


def test_a_wrong_reference_fails_even_if_the_kernel_agrees(scratch, opspec):
    scratch.replace("PACKAGE/references/demo.py", "x[i]", "x[-1 - i]")
    scratch.edit_kernel("x[ids]", "x[-1 - ids]")
    result = opspec("conform")
    assert result.status == 1
    assert "FAIL pick  reference  example 1 disagrees with the reference" in result.out


@pytest.mark.parametrize("path", ["PACKAGE/references/demo.py", "PACKAGE/kernels/numpy/demo.py"])
@pytest.mark.parametrize("text", ["", "syntax error ("])
def test_a_missing_reference_or_kernel_fails_with_a_message(scratch, opspec, path, text):
    scratch.write(path, text)
    result = opspec("conform")
    assert (result.status, "FAIL pick" in result.out) == (1, True)


def test_a_run_that_executes_nothing_fails(opspec):
    result = opspec("conform", "--shard", "1/999999")
    assert result.status == 1
    assert "no case ran" in result.out


@pytest.mark.parametrize(
    "flags",
    [
        "--op pock",
        "--backend torch",
        "--mode jit",
        "--case zz",
        "--shard 3/2",
        "--device tpu",
        "--impl os:getcwd",
        "--op pick --impl absent:f",
        "--json specs",
    ],
)
def test_a_wrong_call_has_status_2(opspec, flags):
    result = opspec("conform", *flags.split())
    assert (result.status, "error:" in result.err) == (2, True)


def test_a_failure_is_shrunk_and_can_be_rerun_repeated_and_pinned(scratch, opspec):
    scratch.edit_kernel("x[ids]", "x[ids.astype('uint8')]")
    result = opspec("conform", "--seed", 3, "--json", "report.json")
    failure = json.loads((scratch.root / "report.json").read_text())["failures"][0]
    assert 257 <= failure["size"] < 330
    rerun, pin = (
        shlex.split(re.search(f"{word}: +opspec (.*)", result.out)[1]) for word in ("rerun", "pin")
    )
    assert "FAIL 1 of 1" in opspec(*rerun).out
    repeated = subprocess.run(
        [sys.executable, "-c", failure["script"]], capture_output=True, text=True, check=True
    )
    assert re.search(r" is (\S+),", failure["message"])[1][:5].removesuffix(".0") in repeated.stdout
    assert "1 added" in opspec(*pin).out
    assert opspec("golden", "verify").status == 0
    assert json.loads((scratch.root / "golden/demo/pick.json").read_text())["vectors"][0][
        "origin"
    ] == {"kind": "frozen"}


@pytest.mark.parametrize(
    ("action", "message"), [("os.abort()", "crashed (Aborted)"), ("time.sleep(600)", "hung")]
)
@pytest.mark.parametrize("when", ["True", "x.tolist() == [1, 2, 3] and ids.tolist() == [2, 0]"])
def test_a_crash_or_a_hang_is_one_failure(scratch, opspec, action, message, when):
    scratch.edit_kernel(RESULT, f"import os, time\n    if {when}: {action}\n    {RESULT}")
    result = opspec("conform", "--timeout", 3, "--json", "report.json")
    row = json.loads((scratch.root / "report.json").read_text())["rows"][-1]
    assert (result.status, result.out.count("FAIL pick  numpy/"), row["failed"]) == (1, 1, 1)
    assert message in result.out
    assert row["not_run"] if when == "True" else row["passed"] > 300


def test_a_kernel_may_print(scratch, opspec):
    scratch.edit_kernel(RESULT, f"print('hello')\n    {RESULT}")
    assert opspec("conform").status == 0


def test_a_rule_that_no_case_can_break_is_reported(scratch, opspec):
    scratch.edit_spec(
        "errors:", "errors:\n  always: {require: rows >= 0, raise: ShapeError, message: no}"
    )
    opspec("generate")
    assert "no generated case breaks the rule always" in opspec("conform").out


@pytest.mark.parametrize(
    "rule", ["require: rows * rows == 2", "require: x * x == 2, compiled: unspecified"]
)
def test_a_rule_that_no_case_can_meet_fails_the_run(scratch, opspec, rule):
    scratch.edit_spec("errors:", f"errors:\n  rare: {{{rule}, raise: ShapeError, message: no}}")
    scratch.edit_spec("gives: {y: [3, 1]}", "raises: rare")
    opspec("generate")
    result = opspec("conform")
    assert result.status == 1
    assert "the generator cannot meet the rules; most calls break the rule rare" in result.out


def limit(scratch, fields):
    scratch.write(
        "limitations.yaml",
        f"format: 1\nlimitations:\n  - {{op: pick, backend: numpy, reason: Why., {fields}}}\n",
    )


def test_a_known_limitation_is_run_and_excuses_only_what_it_matches(scratch, opspec):
    scratch.edit_kernel(RESULT, f"assert x.dtype != 'float32'\n    {RESULT}")
    limit(scratch, "dtype: float32, mode: eager, device: cpu, version: '>=2'")
    result = opspec("conform")
    assert result.status == 0
    assert re.search(r"pass \d+, \d+ known", result.out)
    for other in (
        "dtype: float32, version: '<2'",
        "dtype: float32, device: gpu",
        "dtype: float32, message: else",
        "rule: id-in-range",
    ):
        limit(scratch, other)
        assert "raised AssertionError" in opspec("conform").out


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("dtype: float32", "no longer fails"),
        ("dtype: float16, rule: id-in-range", "matches no case"),
    ],
)
def test_a_stale_limitation_fails_the_run(scratch, opspec, fields, message):
    limit(scratch, fields)
    result = opspec("conform")
    assert result.status == 1
    assert f"limitations.yaml:3 {message}" in result.out


def test_shards_merge_into_the_whole_run(scratch, opspec):
    opspec("conform", "--json", "whole.json")
    for number in (1, 2, 3):
        assert opspec("conform", "--shard", f"{number}/3", "--json", f"{number}.json").status == 0
    assert opspec("merge", "1.json", "2.json").status == 2
    assert opspec("merge", "pyproject.toml").status == 1
    assert opspec("merge", "3.json", "1.json", "2.json", "--json", "merged.json").status == 0
    whole, merged = (
        json.loads((scratch.root / name).read_text()) for name in ("whole.json", "merged.json")
    )
    assert (merged["rows"], merged["coverage"]) == (whole["rows"], whole["coverage"])


def test_junit_holds_failures_and_versions(scratch, opspec):
    scratch.edit_kernel(RESULT, "raise ValueError('<&\\x00')")
    opspec("conform", "--junit", "out/report.xml")
    root = ElementTree.parse(scratch.root / "out/report.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("2", "1")
    assert "skipped" not in root.attrib and root[0].get("skipped") == "0"
    assert "<&" in root.find(".//failure").text
    assert root.find(".//property[@name='numpy']") is not None


def test_the_pytest_plugin_runs_the_same_cases(scratch, opspec):
    def pytest_says(*flags):
        return subprocess.run(
            [sys.executable, "-m", "pytest", "--opspec", "-q", *flags],
            capture_output=True,
            text=True,
        ).stdout

    count = re.search(r"ok: (\d+) passed", opspec("conform").out)[1]
    assert f"{count} passed" in pytest_says("-n", "2")
    scratch.edit_kernel("x[ids]", "x[ids * 0]")
    assert "1 passed" in pytest_says("-k", "reference")
    assert "rerun: opspec conform --op pick" in pytest_says("-k", "numpy and eager", "-x")


def test_mutate_lists_the_faults_that_the_suite_misses(scratch, opspec):
    assert "0 survived" in opspec("mutate").out
    assert "killed 3 of 3 mutants" in opspec("mutate", "--sample", "3").out
    scratch.edit_kernel(RESULT, f"if ids.size > 10**9:\n        return x[ids + 1]\n    {RESULT}")
    result = opspec("mutate")
    assert result.status == 1
    assert "ids + 1  ->  ids - 1  (no case reaches it)" in result.out


def test_a_limitation_excuses_no_fault_of_the_reference(scratch, opspec):
    opspec("generate")
    scratch.replace(
        "PACKAGE/references/demo.py", "    return", "    assert x.size != 1\n    return"
    )
    limit(scratch, "mode: eager")
    result = opspec("conform", "--no-golden")
    assert result.status == 1
    assert "AssertionError" in result.out


def test_more_processes_give_the_same_report(scratch, opspec, monkeypatch):
    spec = (scratch.root / "specs/demo/pick.yaml").read_text()
    aliases = "".join(f"pick{number} = pick\n" for number in range(2))
    for number in range(2):
        scratch.write(
            f"specs/demo/pick{number}.yaml", spec.replace("op: pick", f"op: pick{number}")
        )
    for part in ("references", "kernels/numpy"):
        path = scratch.root / scratch.package / part / "demo.py"
        path.write_text(path.read_text() + aliases)
    opspec("generate")
    alone = opspec("conform", "--jobs", 1)
    assert alone.status == 0
    assert opspec("conform", "--jobs", 2).out == alone.out
    assert opspec("conform", "--jobs", 0).status == 2
