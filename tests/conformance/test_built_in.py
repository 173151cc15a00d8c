"""The built-in ops pass the suite, and its cases reach what they should."""

import json

import pytest

from opspec.codegen.project import built_in_project
from opspec.conformance.cases import KINDS
from opspec.conformance.generator.suite import generate
from opspec.conformance.interpreter import Evaluator

PROJECT = built_in_project()
FAMILIES = sorted({op.family for op in PROJECT.ops.values()})


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_conforms_on_every_backend_with_every_rule_and_dtype(no_project, opspec, family):
    ops = [word for op in PROJECT.ops.values() if op.family == family for word in ("--op", op.name)]
    result = opspec("conform", *ops, "--json", "report.json", "--timeout", 200)
    assert result.status == 0, result.out
    report = json.loads((no_project / "report.json").read_text())
    assert not report["gaps"]
    assert not any(row["not_run"] for row in report["rows"])
    for op, coverage in report["coverage"].items():
        assert all(count for key in ("rules", "dtypes") for count in coverage[key].values()), op


def test_quick_cases_reach_every_kind():
    cases = generate(PROJECT.ops["resource_gather"], 0, "quick", Evaluator())
    assert {kind for case in cases for kind in case.kinds} == set(KINDS)


def test_cases_follow_from_the_seed_and_quick_ones_are_among_the_full():
    def ids(seed, profile):
        return [
            case.id
            for case in generate(PROJECT.ops["ctc_unique_labels"], seed, profile, Evaluator())
        ]

    quick, full = ids(0, "quick"), ids(0, "full")
    assert full[: len(quick)] == quick != ids(1, "quick")
    assert len(full) >= 1000
