"""These tests need an NVIDIA GPU, and fail without one. `tox -e on-gpu` runs them."""

import os
import sys
from pathlib import Path

import pytest
import torch

from opspec._base.backends import BUILT_IN

os.environ.update(BUILT_IN["jax"].environment["gpu"])
# The workloads are the benchmarks'.
sys.path.append(str(Path(__file__).parents[2]))


@pytest.fixture(autouse=True)
def seeded_on_the_gpu():
    torch.manual_seed(0)
    with torch.device("cuda"):
        yield
