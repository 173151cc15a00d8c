"""The built-in ops' generated cases reach what they should."""

from opspec.codegen.project import built_in_project
from opspec.conformance.cases.generator import generate
from opspec.conformance.expected.interpreter import Evaluator
from opspec.conformance.kinds import KINDS

PROJECT = built_in_project()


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
