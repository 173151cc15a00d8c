"""The quick profile's generated cases catch the faults of tiled kernels, and pass their right twins."""

import importlib
import sys
from pathlib import Path
from unittest import mock

import pytest

from opspec.codegen.project import built_in_project, find_project

EXAMPLE = Path(__file__).parents[2] / "examples/nn_ops"
with mock.patch.object(sys, "path", [str(EXAMPLE), str(Path(__file__).parent), *sys.path]):
    FAULTS = importlib.import_module("planted").FAULTS
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))]


def test_there_are_enough():
    assert len(FAULTS) >= 25


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("op", dict.fromkeys(FAULTS.values()))
def test_each_fault_fails_and_its_twin_passes(own_function, monkeypatch, op, seed):
    monkeypatch.syspath_prepend(EXAMPLE)
    project = built_in_project() if op in built_in_project().ops else find_project(EXAMPLE)
    missed, refused = [], {}
    for name in (name for name in FAULTS if FAULTS[name] == op):
        wrong, right = (
            own_function(op, "numpy", f"planted:{name}.{twin}", project=project, seed=seed)
            for twin in ("wrong", "right")
        )
        missed += [name] * (not {f.check for f in wrong.failures} - {"exception", "crash"})
        refused |= {(name, failure.check): failure.message for failure in right.failures}
        assert right.rows[0].passed > 300
    assert (missed, refused) == ([], {})
