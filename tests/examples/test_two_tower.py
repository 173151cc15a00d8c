"""The two-tower example, killed and resumed in new processes."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
FOLDER = Path(__file__).parents[2] / "examples/two_tower"


def losses(script, *arguments, killed_at=None):
    command, found = [sys.executable, FOLDER / script, *map(str, arguments)], {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for step, loss in map(str.split, process.stdout):
            found[int(step)] = float(loss)
            if int(step) == killed_at:
                process.kill()
    assert process.returncode == (0 if killed_at is None else -9)
    return found


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    losses("on_tensorflow.py", folder, 20)
    return folder / "tables.npz"


@pytest.mark.parametrize("script", ["on_tensorflow.py", "on_jax.py"])
def test_a_killed_run_resumes_with_the_losses_of_an_unbroken_one(script, tables, tmp_path):
    unbroken = losses(script, tmp_path / "unbroken", 150, tables)
    losses(script, tmp_path / "broken", 150, tables, killed_at=35)
    resumed = losses(script, tmp_path / "broken", 150, tables)
    assert 0 < min(resumed) < 140
    assert resumed == {step: unbroken[step] for step in range(min(resumed), 150)}
    assert unbroken[149] < unbroken[0] - 1
