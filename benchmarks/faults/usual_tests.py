"""How kernels are usually tested: `allclose` on a few normal inputs, beside a float64 result."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

import opspec.torch as ops
from benchmarks.faults.planting import KERNELS, on_torch

#: By title, the options of `torch.testing.assert_close`.
TOLERANCES: dict[str, dict[str, float]] = {
    "`allclose` at 1e-2": {"rtol": 1e-2, "atol": 1e-2},
    "`assert_close` with its default tolerances": {},
}


def _calls(
    normal: Callable[..., Tensor], rows: int, width: int
) -> dict[str, list[tuple[object, ...]]]:
    labels = torch.randint(width, (rows,)).index_fill(0, torch.tensor(1), -100)
    heads = normal(2, rows, 4, 64), normal(2, rows, 2, 64), normal(2, rows, 2, 64)
    pages = normal(2, 4, 64), normal(16, 16, 2, 64), normal(16, 16, 2, 64)
    angles, in_float32 = normal(1, rows, 32), torch.randn
    losses = [(), (-100, "float32"), (-100, None, 0.1)]
    table = torch.randperm(16).view(2, 8), torch.tensor([rows, 40])
    more = heads[0][0, :, :, :1].permute(1, 2, 0), 30.0, heads[0][0, 0, :, 0], table[1]
    return {
        "attention": [
            heads,
            (*heads, None, True),
            (*heads, None, False, 32),
            # One call with each of a value size, an offset, a bias, a cap, sinks and lengths.
            (*heads[:2], heads[2][..., :32]),
            (heads[0][:, -8:], *heads[1:], None, True, None, None, torch.tensor(rows - 8)),
            *(
                (*heads, None, True, None, None, None, *[None] * n, each)
                for n, each in enumerate(more)
            ),
        ],
        "paged_attention": [
            (*pages, *table),
            (*pages[:2], pages[2][..., :32], *table),
            *((*pages, *table, None, *[None] * n, each) for n, each in enumerate([32, *more[1:3]])),
        ],
        "softmax": [(normal(rows, width),)],
        "cross_entropy": [(normal(rows, width), labels, *each) for each in losses],
        "linear_cross_entropy": [
            (normal(rows, 64), normal(width, 64) / 8, labels, *each) for each in losses
        ],
        "layer_norm": [(normal(rows, width), *each(2, width)) for each in (normal, in_float32)],
        "rms_norm": [(normal(rows, width), each(width)) for each in (normal, in_float32)],
        "gelu": [(normal(rows, width), approximate) for approximate in (False, True)],
        "swiglu": [(normal(rows, width), normal(rows, width))],
        "rope": [
            (normal(2, rows, 4, 64), each.cos(), each.sin())
            for each in (angles, angles[..., :8], in_float32(1, rows, 32))
        ],
        "quantize": [(normal(rows, 512),)],
        "dequantize": [
            (*ops.quantize(normal(rows, 512)), str(angles.dtype).removeprefix("torch."))
        ],
        "matmul": [(normal(rows, width), normal(width, 64))],
        "ragged_dot": [(normal(rows, 64), normal(3, 64, 64), torch.tensor([20, rows - 50, 30]))],
    }


@functools.cache
def _all_calls() -> list[dict[str, list[tuple[object, ...]]]]:
    torch.manual_seed(0)
    dtypes, sizes = (torch.float32, torch.float16, torch.bfloat16), ((128, 1024), (100, 1000))
    return [
        _calls(functools.partial(torch.randn, dtype=dtype), *size)
        for dtype, size in itertools.product(dtypes, sizes)
    ]


def _results(
    op: str, function: Callable[..., Tensor], call: tuple[Any, ...], widen: bool
) -> list[Tensor]:
    """Return the outputs, and the gradients for a normal cotangent if the kernel has any."""
    given, sources, has_backward = list(call), [], bool(KERNELS[op].backward_faults)
    for place, each in enumerate(call):
        if torch.is_tensor(each) and each.is_floating_point() and op != "dequantize":
            given[place] = (each.double() if widen else each.clone()).requires_grad_(has_backward)
            sources.append(given[place])
    output = function(*given)
    if not has_backward:
        return list(output) if isinstance(output, tuple) else [output]
    cotangent = torch.randn(output.shape, generator=torch.manual_seed(1)).to(call[0].dtype)
    return [output, *torch.autograd.grad(output, sources, cotangent.to(output.dtype))]


def _is_close(found: list[Tensor], expected: list[Tensor], options: dict[str, float]) -> bool:
    try:
        torch.testing.assert_close(
            found, [w.to(f.dtype) for f, w in zip(found, expected, strict=True)], **options
        )
    except AssertionError:
        return False
    return True


def failures(op: str, fault: str) -> Iterator[tuple[str, int]]:
    """Yield each tolerance with the number of each call that fails it."""
    for number, call in enumerate(call for calls in _all_calls() for call in calls[op]):
        found = _results(op, on_torch(op, fault), call, False)
        expected = _results(op, getattr(ops, op), call, True)
        for title, options in TOLERANCES.items():
            if not _is_close(found, expected, options):
                yield title, number
