import functools
import runpy
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).parents[2] / "examples" / "click_model" / "train.py"


@functools.cache
def trained(backend):
    pytest.importorskip(backend)
    return runpy.run_path(str(SCRIPT))["train"](backend, 100)


@pytest.mark.parametrize("backend", ["numpy", "jax", "tensorflow"])
def test_the_loss_falls(backend):
    losses, _ = trained(backend)
    assert np.mean(losses[-10:]) < 0.75 * np.mean(losses[:3])


@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
def test_the_tables_agree_with_numpy_after_100_steps(backend):
    for found, wanted in zip(trained(backend)[1], trained("numpy")[1], strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-4)


def test_the_script_prints_the_losses(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["train.py", "--steps", "12"])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[1].startswith("steps  11 to  12: loss 0.")
