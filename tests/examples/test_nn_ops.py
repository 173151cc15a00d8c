"""The nn_ops example is a user's project, which opspec must generate and check like its own ops."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

Opspec = Callable[..., Any]
OPS = ("dropout",)
LINALG = ("cholesky", "einsum", "qr", "rfft", "solve")


@pytest.fixture(autouse=True)
def in_the_project(checkout: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    project = checkout / "examples" / "nn_ops"
    monkeypatch.chdir(project)
    # The runner extends sys.path, and this has it restored.
    monkeypatch.syspath_prepend(project)


def test_the_generated_code_is_fresh(opspec: Opspec) -> None:
    result = opspec("generate", "--check")
    assert result.status == 0, result.out + result.err


@pytest.mark.slow
def test_the_quick_profile_passes_on_numpy(opspec: Opspec, tmp_path: Path) -> None:
    report = tmp_path / "report.json"
    result = opspec("conform", "--backend", "numpy", "--json", report)
    assert result.status == 0, result.out + result.err
    rows = [row for row in json.loads(report.read_text())["rows"] if row["backend"] == "numpy"]
    assert {row["op"] for row in rows if row["passed"] and not row["known"]} == {
        *OPS,
        *LINALG,
        "momentum_step",
    }


@pytest.mark.parametrize("op", [*OPS, "qr"])
def test_generated_cases_alone_catch_a_faulty_version(
    opspec: Opspec, monkeypatch: pytest.MonkeyPatch, op: str
) -> None:
    monkeypatch.setattr("opspec.conformance.running.session.selection.SHRINK_SECONDS", 0)
    module = "faulty_linalg" if op in LINALG else "faulty"
    flags = ["--op", op, "--backend", "numpy", "--no-golden", "--impl", f"{module}:{op}"]
    # A third of the cases is enough, and saves time.
    result = opspec("conform", *flags, "--shard", "1/3")
    assert result.status == 1
    assert f"FAIL {op}  numpy/eager" in result.out
    # The version is wrong in its values for some calls. It neither crashes nor always fails.
    assert ", expected " in result.out or " does not hold" in result.out
    assert " raised " not in result.out
    assert "FAILED: 0 passed" not in result.out
