"""The quick profile's cases catch the faults of the ops of one tensor."""

import runpy
from pathlib import Path

import pytest

FAULTS = runpy.run_path(str(Path(__file__).with_name("unary.py")))["FAULTS"]


@pytest.mark.parametrize(("name", "op"), [(fault.__name__, op) for fault, op in FAULTS.items()])
def test_each_fault_fails_where_the_op_passes(catches, name, op):
    assert catches(op, f"core.unary:{name}", f"opspec.numpy:{op}")


@pytest.mark.parametrize(
    ("op", "low", "high"), [("log", 0, 1e9), ("atanh", -1, 1), ("acosh", 1, 1e9)]
)
def test_a_function_gets_tensors_that_lie_wholly_inside_its_domain(op_run, op, low, high):
    (cases,) = op_run(op, "numpy", f"opspec.numpy:{op}").plan().values()
    tensors = [case.arguments["x"] for case in cases]
    usual = [x for x in tensors if x.dtype.kind == "f" and x.size > 5]
    assert any(((low < x) & (x < high)).all() and x.max() > 3 * x.min() > 0 for x in usual)
