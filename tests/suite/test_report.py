"""The report that `make suite` has just written is the covering design that `smoke` promises."""

import json

import pytest

from opspec._base.backends import DEFAULT
from opspec.codegen.project import built_in_project

LEADING = {
    "numpy": ["eager"],
    "jax": ["eager", "jit", "grad"],
    "tensorflow": ["eager", "xla", "grad"],
}


@pytest.fixture(scope="module")
def report(checkout):
    return json.loads((checkout / "build/report.json").read_text())


def test_every_op_has_passed_eagerly_compiled_and_with_a_gradient(report):
    project = built_in_project()
    assert report["ok"] and report["profile"] == "smoke"
    not_run = {(row["op"], row["mode"]) for row in report["rows"] if row["not_run"]}
    assert not_run == {("nonzero", "jit"), ("nonzero", "xla")}  # The data decides its size.
    for name, op in project.ops.items():
        due = {
            f"{backend.name}/{mode.name}"
            for backend in DEFAULT.values()
            for mode in backend.modes
            if mode.name in LEADING[backend.name]
            and project.has_mode(op, mode)
            and (name, mode.name) not in not_run
        }
        assert due <= {mode for mode, n in report["coverage"][name]["modes"].items() if n}, name


def test_every_op_has_refused_a_call_on_every_backend(report):
    refusing = {(row["op"], row["backend"]) for row in report["rows"] if row["rules"]}
    with_rules = [op for op, listed in report["ops"].items() if listed["rules"]]
    assert not {(op, backend) for op in with_rules for backend in DEFAULT} - refusing


def test_every_mode_has_passed_on_some_op(report):
    passed = {(row["backend"], row["mode"]) for row in report["rows"] if row["passed"]}
    assert passed >= {(b.name, mode.name) for b in DEFAULT.values() for mode in b.modes}
