"""The quick profile's cases catch the faults of the elementwise ops of several operands."""

import runpy
from pathlib import Path

import pytest

FAULTS = runpy.run_path(str(Path(__file__).with_name("binary.py")))["FAULTS"]


@pytest.mark.parametrize(("name", "op"), [(fault.__name__, op) for fault, op in FAULTS.items()])
def test_each_fault_fails_where_the_op_passes(catches, name, op):
    assert catches(op, f"core.binary:{name}", f"opspec.numpy:{op}")
