"""The quick profile catches a JAX kernel that is wrong in one dtype, under the plainest declaration."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("seed", range(3))
def test_each_fault_is_caught_and_its_twin_passes(planted_faults, seed):
    module = Path(__file__).parent / "planted_on_jax.py"
    found, expected = planted_faults(module, "rms_norm", seed)
    assert found == expected and len(expected) > 1
