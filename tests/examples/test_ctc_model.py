import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("jax")
pytest.importorskip("tensorflow")

SCRIPT = Path(__file__).parents[2] / "examples" / "ctc_model" / "train.py"


def test_the_model_learns_alike_on_jax_and_tensorflow(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(SCRIPT), "--steps", "41"])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    _, *table, jax_score, tf_score = capsys.readouterr().out.splitlines()

    _, on_jax, on_tensorflow = np.loadtxt(table).T
    np.testing.assert_allclose(on_jax, on_tensorflow, rtol=1e-3)
    assert on_jax[-1] < on_jax[0] / 20
    assert jax_score.removeprefix("JAX") == tf_score.removeprefix("TensorFlow")
    assert int(jax_score.split()[2]) >= 28
