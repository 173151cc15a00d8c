"""Liger Kernel under `assert_accurate`, in Triton's interpreter. `tox -e libraries` runs these."""

import pytest
import torch

from opspec.conformance.libraries import in_liger
from opspec.testing import assert_accurate

pytestmark = pytest.mark.slow
GENERATOR = torch.Generator().manual_seed(0)
LABELS = torch.tensor([3, 0, 299, 41])
ANGLES = torch.randn(1, 4, 16, generator=GENERATOR)


def softmax(x):
    return x.softmax(-1)


def cross_entropy(logits):
    return logits.logsumexp(-1) - logits[torch.arange(len(LABELS)), LABELS]


def tables(x):
    return ANGLES.cos().to(x.dtype), ANGLES.sin().to(x.dtype)


def rope(x):
    (a, b), (cos, sin) = x.chunk(2, -1), (each[:, :, None] for each in tables(x))
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


# Each has its kernel, its reference, its inputs' shapes, and the level that it needs in float16.
KERNELS = {
    "softmax": (in_liger.softmax, softmax, [(4, 300)], "float32"),
    "cross_entropy": (
        lambda logits: in_liger.cross_entropy(logits, LABELS, -100),
        cross_entropy,
        [(4, 300)],
        "float32",
    ),
    "linear_cross_entropy": (
        lambda x, weight: in_liger.linear_cross_entropy(x, weight, LABELS, -100),
        lambda x, weight: cross_entropy(x @ weight.T),
        [(4, 32), (300, 32)],
        "storage",
    ),
    "rope": (lambda x: in_liger.rope(x, *tables(x)), rope, [(1, 4, 2, 32)], "storage"),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_is_accurate_and_a_scaled_one_is_not(name, dtype, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    kernel, reference, shapes, level = KERNELS[name]
    generator = torch.Generator().manual_seed(1)
    inputs = [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]
    assert_accurate(kernel, reference, *inputs, gradients=True, intermediates=level)
    with pytest.raises(AssertionError):
        assert_accurate(lambda *x: kernel(*x) * 1.05, reference, *inputs, intermediates=level)
