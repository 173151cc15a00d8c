"""`assert_accurate` on a GPU's own kernels: cuBLAS, cuDNN, flash attention and Triton."""

import functools

import pytest
import torch
import triton
import triton.language as tl
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.judge.transformers import flash_attention
from benchmarks.judge.workload import scaled, with_wrong_gradient, with_wrong_result
from benchmarks.judge.workloads import PLAIN
from opspec.testing import ReferenceBound, assert_accurate

ERRORS = {torch.float32: 1e-3, torch.bfloat16: 0.1, torch.float16: 0.1}


def assert_tells_right_from_wrong(workload, error, **options):
    bound = ReferenceBound(workload.reference, *workload.arguments, gradients=True, **options)
    bound.check(workload.kernel)
    kernel = workload.kernel
    for wrong in (with_wrong_result(kernel, error), with_wrong_gradient(kernel, error, 0)):
        with pytest.raises(AssertionError) as caught:
            bound.check(wrong)
        assert caught.type is AssertionError


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", PLAIN)
def test_a_layer_passes_and_a_planted_error_fails(name, dtype, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert_tells_right_from_wrong(PLAIN[name](dtype), ERRORS[dtype])


@pytest.mark.parametrize("peak", [1, 8])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"])
def test_each_fused_attention_passes(backend, dtype, peak):
    with sdpa_kernel(getattr(SDPBackend, backend)):
        assert_tells_right_from_wrong(flash_attention(dtype, peak, is_causal=True), ERRORS[dtype])


@triton.jit
def _product(a, b, result, inner, SIZE: tl.constexpr):
    place, total = tl.arange(0, SIZE), tl.zeros((SIZE, SIZE), tl.float32)
    for start in range(0, inner, SIZE):
        rows = tl.load(a + place[:, None] * inner + start + place[None, :])
        total = tl.dot(rows, tl.load(b + (start + place[:, None]) * SIZE + place[None, :]), total)
    tl.store(result + place[:, None] * SIZE + place[None, :], total)


def triton_product(a, b):
    result = a.new_empty(64, 64)
    _product[(1,)](a, b, result, a.shape[1], 64)
    return result


def tfloat32_product(a, b):
    torch.set_float32_matmul_precision("high")
    try:
        return a @ b
    finally:
        torch.set_float32_matmul_precision("highest")


def float8_product(a, b):
    one = torch.ones(())
    by_column = b.T.contiguous().T
    return torch._scaled_mm(a, by_column, one, one, out_dtype=torch.float32, use_fast_accum=True)


@triton.jit
def _instruction(x, result, TEXT: tl.constexpr):
    place = tl.arange(0, 4096)
    found = tl.inline_asm_elementwise(TEXT, "=f,f", [tl.load(x + place)], tl.float32, True, 1)
    tl.store(result + place, found)


def approximate(name, x):
    result = torch.empty_like(x)
    _instruction[(1,)](x, result, f"{name}.approx.f32 $0, $1;")
    return result


def matrices(dtype, draw=torch.randn, inner=4096):
    return lambda: [draw(shape).to(dtype) for shape in ((64, inner), (inner, 64))]


def positive():
    return [torch.rand(4096) * 3 + 0.01]


def wide_product(a, b):
    return a.float() @ b.float()


# With each allowance: a kernel, its reference, a maker of arguments, and an error that must show.
ALLOWED = {
    "cuBLAS": ("tfloat32", tfloat32_product, torch.mm, matrices(torch.float32), 0.01),
    "Triton": ("tfloat32", triton_product, torch.mm, matrices(torch.float32), 0.01),
    "Triton, positive": (
        "tfloat32",
        triton_product,
        torch.mm,
        matrices(torch.float32, torch.rand),
        0.01,
    ),
    "float8": ("float8-sums", float8_product, wide_product, matrices(torch.float8_e4m3fn), 0.05),
    "float8, positive": (
        "float8-sums",
        float8_product,
        wide_product,
        matrices(torch.float8_e4m3fn, torch.rand, 1024),
        0.1,
    ),
    "lg2": ("fast-math", functools.partial(approximate, "lg2"), torch.log2, positive, 1e-5),
    "sin": ("fast-math", functools.partial(approximate, "sin"), torch.sin, positive, 1e-5),
    "tanh": ("fast-math", functools.partial(approximate, "tanh"), torch.tanh, positive, 3e-3),
}


@pytest.mark.parametrize("title", ALLOWED)
def test_a_kernel_passes_with_its_allowance_alone(title):
    name, kernel, reference, make, error = ALLOWED[title]
    arguments = make()
    with pytest.raises(AssertionError, match=f'It passes with arithmetic="{name}"'):
        assert_accurate(kernel, reference, *arguments)
    assert_accurate(kernel, reference, *arguments, arithmetic=name)
    with pytest.raises(AssertionError):
        assert_accurate(
            lambda *xs: scaled(kernel(*xs), 1 + error), reference, *arguments, arithmetic=name
        )


@pytest.mark.parametrize("draw", [torch.randn, torch.rand], ids=["normal", "positive"])
@pytest.mark.parametrize("inner", [256, 4096, 65536])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_half_precision_product_passes_as_pytorch_allows_by_default(dtype, inner, draw):
    arguments = matrices(dtype, draw, inner)()
    assert_accurate(torch.mm, torch.mm, *arguments, arithmetic="split-k")


@pytest.mark.parametrize("draw", [torch.randn, torch.rand], ids=["normal", "positive"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_tensor_cores_need_no_allowance_for_half_precision_operands(dtype, draw):
    def kernel(a, b):
        return torch.mm(a, b, out_dtype=torch.float32)

    assert_accurate(kernel, wide_product, *matrices(dtype, draw)())
