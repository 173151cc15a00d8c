"""Right functions from NumPy, JAX and TensorFlow lie within the derived bounds."""

import runpy
from pathlib import Path

import pytest

OFFERED = runpy.run_path(Path(__file__).with_name("library_functions.py"))
BACKENDS = ("numpy", "jax", "tensorflow")
FUNCTIONS = [
    (backend, op)
    for backend in BACKENDS
    for op in vars(OFFERED[f"on_{backend}"])
    if not op.startswith("_")
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("op", dict.fromkeys(op for _, op in FUNCTIONS))
def test_a_library_function_passes(own_function, project_with, op, seed):
    failures = []
    for backend in (backend for backend, offered in FUNCTIONS if offered == op):
        result = own_function(
            op,
            backend,
            f"library_functions:on_{backend}.{op}",
            "jit" if backend == "jax" else "eager",
            project=project_with(op),
            seed=seed,
        )
        failures += [f"{backend}: {failure.message}" for failure in result.failures]
        assert result.rows[0].passed > 20
    assert not failures, "\n".join(failures)
