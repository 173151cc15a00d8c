"""The built-in ops pass the suite, and its cases reach what they should."""

import json

from opspec.codegen.project import built_in_project
from opspec.conformance.cases.generator import generate
from opspec.conformance.expected.interpreter import Evaluator
from opspec.conformance.kinds import KINDS

PROJECT = built_in_project()


def test_numpy_conforms_with_every_rule_broken_and_every_dtype_used(no_project, opspec):
    result = opspec("conform", "--backend", "numpy", "--json", "report.json")
    assert result.status == 0, result.out
    report = json.loads((no_project / "report.json").read_text())
    assert not report["gaps"]
    for op, coverage in report["coverage"].items():
        assert all(count for key in ("rules", "dtypes") for count in coverage[key].values()), op


def test_jax_and_tensorflow_conform(no_project, opspec):
    """A sixth of the quick profile, to keep the tests short. `make run` and tox run all of it."""
    result = opspec(
        "conform", "--backend", "jax", "--backend", "tensorflow", "--shard", "1/6", "--timeout", 300
    )
    assert result.status == 0, result.out
    assert "not run on" not in result.out


def test_quick_cases_reach_every_kind():
    cases = generate(PROJECT.ops["resource_gather"], 0, "quick", Evaluator())
    assert {kind for case in cases for kind in case.kinds} == set(KINDS)


def test_quick_cases_read_rows_from_a_table_that_has_none():
    cases = generate(PROJECT.ops["embedding_lookup"], 0, "quick", Evaluator())
    assert any(
        [table.shape[0] for table in params] == [0] and all(params[0].shape[1:]) and ids.size
        for params, ids in ((c.arguments["params"], c.arguments["ids"]) for c in cases)
        if params and params[0].ndim
    )


def test_cases_follow_from_the_seed_and_quick_ones_are_among_the_full():
    def ids(seed, profile):
        return [
            case.id
            for case in generate(PROJECT.ops["ctc_unique_labels"], seed, profile, Evaluator())
        ]

    quick, full = ids(0, "quick"), ids(0, "full")
    assert full[: len(quick)] == quick != ids(1, "quick")
    assert len(full) >= 1000
