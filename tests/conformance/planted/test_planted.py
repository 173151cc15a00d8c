"""The quick profile's generated cases catch the faults of tiles, and pass their right twins."""

import importlib
import sys
from pathlib import Path
from unittest import mock

import pytest

HERE = Path(__file__).parent
with mock.patch.object(sys, "path", [str(HERE), *sys.path]):
    FAULTS = {
        f"planted:{name}": op for name, op in importlib.import_module("planted").FAULTS.items()
    }
OPS = list(dict.fromkeys(FAULTS.values()))


def test_there_are_enough():
    assert len(FAULTS) >= 25


def names_for(op):
    return [name for name in FAULTS if FAULTS[name] == op]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("op", OPS)
def test_each_fault_fails(catches, project_with, op, seed):
    options = {"project": project_with(op), "seed": seed}
    missed = [n for n in names_for(op) if not catches(op, f"{n}.wrong", f"{n}.right", **options)]
    assert missed == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("op", OPS)
def test_each_twin_passes(own_function, project_with, op, seed):
    for name in names_for(op):
        part = own_function(op, "numpy", f"{name}.right", project=project_with(op), seed=seed)
        assert [failure.message for failure in part.failures] == [], name
        assert part.rows[0].passed > 300
