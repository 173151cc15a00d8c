"""The quick profile's cases catch the usual faults of reductions and sorts, and pass their twins."""

import runpy
from pathlib import Path

import pytest

FAULTS = runpy.run_path(str(Path(__file__).with_name("reduction.py")))["FAULTS"]


@pytest.mark.parametrize(("name", "op"), FAULTS.items())
def test_the_fault_fails_where_its_twin_passes(catches, name, op):
    assert catches(op, f"core.reduction:{name}.wrong", f"core.reduction:{name}.right")
