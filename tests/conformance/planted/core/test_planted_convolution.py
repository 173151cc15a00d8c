"""The quick profile's cases catch the faults of convolution and pooling."""

import runpy
from pathlib import Path

import pytest

FAULTS = runpy.run_path(str(Path(__file__).with_name("convolution.py")))["FAULTS"]


@pytest.mark.parametrize(("fault", "op"), [(fault.__name__, op) for fault, op in FAULTS.items()])
def test_each_fault_fails_where_the_op_passes(catches, fault, op):
    assert catches(op, f"core.convolution:{fault}", f"opspec.numpy:{op}")
