"""The quick profile's generated cases catch the faults of tiles, and pass their right twins."""

import importlib
import sys
from pathlib import Path
from unittest import mock

import pytest

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples/nn_ops"
with mock.patch.object(sys, "path", [str(EXAMPLE), str(HERE), *sys.path]):
    FAULTS = {
        f"planted:{name}": op for name, op in importlib.import_module("planted").FAULTS.items()
    }
# Between them these have faults of tiles, of reused buffers and of rules.
IN_EVERY_RUN = ("gather", "segment_sum", "top_k", "transpose")
RUNS = [
    pytest.param(op, seed, marks=[pytest.mark.slow] * (seed > 0 or op not in IN_EVERY_RUN))
    for op in dict.fromkeys(FAULTS.values())
    for seed in range(5)
]


def test_there_are_enough():
    assert len(FAULTS) >= 25


@pytest.mark.parametrize(("op", "seed"), RUNS)
@pytest.mark.slow
def test_each_fault_fails_and_its_twin_passes(own_function, project_with, op, seed):
    project = project_with(op)
    missed, refused = [], {}
    for name in (name for name in FAULTS if FAULTS[name] == op):
        wrong, right = (
            own_function(op, "numpy", f"{name}.{twin}", project=project, seed=seed)
            for twin in ("wrong", "right")
        )
        missed += [name] * (not {f.check for f in wrong.failures} - {"exception", "crash"})
        refused |= {(name, failure.check): failure.message for failure in right.failures}
        assert right.rows[0].passed > 300
    assert (missed, refused) == ([], {})
