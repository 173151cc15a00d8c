"""The quick profile's cases catch the usual faults of the image ops, and pass their twins."""

import runpy
from pathlib import Path

import pytest

FAULTS = runpy.run_path(str(Path(__file__).with_name("image.py")))["FAULTS"]


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_fails_where_its_twin_passes(catches, name):
    assert catches(FAULTS[name].__name__, f"core.image:wrong.{name}", f"core.image:right.{name}")
