import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FAULTY = runpy.run_path(str(HERE / "implementations.py"))["FAULTY"]


@pytest.fixture
def conform(opspec, monkeypatch):
    monkeypatch.chdir(HERE)
    monkeypatch.setattr("opspec.conformance.running.selection.SHRINK_SECONDS", 0)
    return lambda op, function, *flags: opspec(
        "conform",
        "--op",
        op,
        "--backend",
        "numpy",
        "--no-golden",
        "--impl",
        f"implementations:{function}",
        *flags,
    )


@pytest.mark.parametrize(
    ("op", "fault"),
    [
        pytest.param(op, fault, marks=[pytest.mark.slow] * (op != "resource_gather"))
        for op in FAULTY
        for fault in FAULTY[op]
    ],
)
@pytest.mark.slow
def test_generated_cases_alone_catch_a_faulty_version(own_function, op, fault):
    part = own_function(op, "numpy", f"implementations:{op}_{fault}")
    assert part.rows[0].passed
    assert any(", expected " in failure.message for failure in part.failures)


@pytest.mark.parametrize(
    ("op", "seeds"),
    [
        ("segment_sum", 20),
        ("ctc_unique_labels", 2),
        ("resource_gather", 2),
        ("embedding_lookup_unique", 2),
    ],
)
@pytest.mark.slow
def test_a_right_version_passes_on_any_seed(conform, op, seeds):
    for seed in range(seeds):
        result = conform(op, f"right_{op}", "--seed", seed)
        assert result.status == 0, result.out


WRONG_GRADIENT = """
import jax, jax.numpy as jnp
import opspec.jax as ops

def gather(resource, indices, **attrs):
    found = ops.resource_gather(resource, indices, **attrs)
    if not jnp.issubdtype(found.dtype, jnp.floating):
        return found
    doubled = jax.custom_vjp(lambda x: x)
    doubled.defvjp(lambda x: (x, None), lambda _, g: (g * 1.05,))
    return doubled(found)
"""


@pytest.mark.slow
def test_a_wrong_gradient_is_caught(no_project, opspec):
    (no_project / "mine.py").write_text(WRONG_GRADIENT)
    result = opspec(
        "conform",
        "--op",
        "resource_gather",
        "--backend",
        "jax",
        "--mode",
        "grad",
        "--no-golden",
        "--impl",
        "mine:gather",
    )
    assert result.status == 1
    assert "by resource, the gradient" in result.out
