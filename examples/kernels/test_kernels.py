"""Checks each kernel in both ways: beside a reference of its own, and against the op's spec."""

import functools
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import torch

from opspec.testing import assert_accurate

FAULTY = ["drops_the_last_tile", "loads_in_half_precision"]
# Only the suite's layouts and guard bands show these. With each is what its failure says.
OF_MEMORY = {
    "ignores_the_column_stride": "it passes with contiguous tensors",
    "stores_without_a_mask": "the call wrote past the end of a tensor that it allocated",
}
# Outside its interpreter, Triton needs a GPU. The Pallas kernel is always interpreted.
ON_GPU = not os.environ.get("TRITON_INTERPRET")
TENSORS = {
    "in_triton": functools.partial(torch.tensor, device="cuda" if ON_GPU else "cpu"),
    "in_pallas": jnp.asarray,
}


def reference(data, segment_ids, num_segments):
    return np.stack([data[segment_ids == segment].sum(0) for segment in range(num_segments)])


@pytest.mark.parametrize("module", TENSORS)
def test_without_a_spec(module, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    kernels, rng = importlib.import_module(module), np.random.default_rng(0)
    tensor = TENSORS[module]
    arguments = rng.standard_normal((200, 70), np.float32), rng.integers(0, 9, 200, np.int32), 9

    def check(kernel):
        assert_accurate(lambda x, ids, n: kernel(tensor(x), tensor(ids), n), reference, *arguments)

    check(kernels.segment_sum)
    for name in FAULTY:
        with pytest.raises(AssertionError):
            check(getattr(kernels, name))


@pytest.mark.parametrize("module", TENSORS)
def test_against_the_spec(module, tmp_path):
    path = tmp_path / "report.json"
    command = [sys.executable, "-m", "opspec", "conform", "--impl", module, "--json", path]
    if ON_GPU and module == "in_triton":
        command += ["--device", "gpu"]
    subprocess.run(command, cwd=Path(__file__).parent, check=False)
    report, said = json.loads(path.read_text()), {}
    for failure in report["failures"]:
        said.setdefault(failure["backend"].partition(":")[2], []).append(failure["message"])
    of_memory = OF_MEMORY if module == "in_triton" else {}
    assert list(said) == [*FAULTY, *of_memory]
    assert all(any(text in message for message in said[name]) for name, text in of_memory.items())
    assert (
        sum(row["passed"] for row in report["rows"] if row["backend"].endswith(":segment_sum")) > 20
    )
