"""No test that guards the checker against a false pass is left out of `make test`."""

import subprocess
import sys

# These try right kernels on further seeds, so they guard only against a false alarm.
ON_FURTHER_SEEDS = {
    "test_each_twin_passes",
    "test_a_right_version_passes",
    "test_a_library_function_passes",
}


def test_only_further_seeds_of_right_kernels_are_marked_slow(checkout):
    folders = ["tests/conformance", "tests/examples/test_nn_ops.py", "tests/releases"]
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", "slow", *folders]
    listed = subprocess.check_output(command, cwd=checkout, text=True).splitlines()
    names = {line.partition("::")[2].partition("[")[0] for line in listed if "::" in line}
    assert names == ON_FURTHER_SEEDS
