"""The quick profile's cases catch the faults of the ops that rearrange, pad and write in place."""

import runpy
from pathlib import Path

import pytest

FAULTS = [
    (f"core.{family}:{fault.__name__}", op)
    for family in ("layout", "update")
    for fault, op in runpy.run_path(str(Path(__file__).with_name(f"{family}.py")))["FAULTS"].items()
]


@pytest.mark.parametrize(("fault", "op"), FAULTS)
def test_each_fault_fails_where_the_op_passes(catches, fault, op):
    assert catches(op, fault, f"opspec.numpy:{op}")
