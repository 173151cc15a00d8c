"""Under autocast, a call with mixed floating dtypes is converted as PyTorch's own op converts it."""

import pytest
import torch
from torch.nn import functional as F

import opspec.torch as ops
from opspec import errors

HALF, SINGLE, DOUBLE = torch.bfloat16, torch.float32, torch.float64
LABELS = torch.tensor([1, 0, 2])


def sdpa(*tensors):
    return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in tensors)).transpose(1, 2)


# For each op: its call, PyTorch's, and the inputs' shapes.
CALLS = {
    "matmul": (ops.matmul, torch.matmul, [(3, 4), (4, 2)]),
    "conv": (ops.conv, F.conv1d, [(1, 2, 5), (3, 2, 2), (3,)]),
    "conv_transpose": (ops.conv_transpose, F.conv_transpose1d, [(1, 2, 5), (2, 3, 2), (3,)]),
    "attention": (ops.attention, sdpa, [(1, 3, 2, 4)] * 3),
    "add": (ops.add, torch.add, [(3,), (3,)]),
    "multiply by a scalar": (ops.multiply, torch.mul, [(3,), ()]),
    "less": (ops.less, torch.lt, [(3,), (3,)]),
    "concat": (lambda *x: ops.concat(x), lambda *x: torch.cat(x), [(3,), (2,)]),
    "where": (
        lambda *x: ops.where(LABELS > 0, *x),
        lambda *x: torch.where(LABELS > 0, *x),
        [(3,), (3,)],
    ),
    "swiglu": (ops.swiglu, lambda gate, up: F.silu(gate) * up, [(3,), (3,)]),
    "rms_norm": (ops.rms_norm, lambda x, scale: F.rms_norm(x, [4], scale, 1e-6), [(3, 4), (4,)]),
}


def tensors(shapes, first, rest):
    torch.manual_seed(0)
    dtypes = [first, *[rest] * (len(shapes) - 1)]
    return [torch.randn(s).to(d).requires_grad_() for s, d in zip(shapes, dtypes, strict=True)]


def with_gradients(function, inputs):
    with torch.autocast("cpu"):
        result = function(*inputs)
    return [result, *(torch.autograd.grad(result.sum(), inputs) if result.requires_grad else ())]


def assert_alike(found, expected):
    assert [x.dtype for x in found] == [x.dtype for x in expected]
    torch.testing.assert_close(found, expected, atol=0.03, rtol=0.03)


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize(("first", "rest"), [(HALF, SINGLE), (SINGLE, HALF)])
@pytest.mark.parametrize("op", CALLS)
def test_a_mixed_call_gives_what_pytorch_gives(op, first, rest):
    ours, theirs, shapes = CALLS[op]
    inputs = tensors(shapes, first, rest)
    assert_alike(with_gradients(ours, inputs), with_gradients(theirs, inputs))


@pytest.mark.parametrize("op", ["matmul", "add", "attention"])
def test_so_does_a_compiled_one(op):
    ours, _, shapes = CALLS[op]
    inputs = tensors(shapes, HALF, SINGLE)
    torch.compiler.reset()
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    assert_alike(with_gradients(compiled, inputs), with_gradients(ours, inputs))


def test_images_are_normalized_in_their_own_dtype_with_float32_weights():
    inputs = tensors([(2, 4, 3), (4,), (4,)], HALF, SINGLE)
    found = with_gradients(lambda *x: ops.group_norm(*x, groups=2), inputs)
    assert_alike(found, with_gradients(lambda x, *rest: F.group_norm(x, 2, *rest), inputs))


def test_the_fused_loss_multiplies_in_autocasts_dtype():
    x, weight = tensors([(3, 4), (5, 4)], HALF, SINGLE)
    with torch.autocast("cpu"):
        found = ops.linear_cross_entropy(x, weight, LABELS, dtype=SINGLE)
    assert torch.equal(found, ops.linear_cross_entropy(x, weight.to(HALF), LABELS, dtype=SINGLE))


def test_sinks_and_a_bias_stay_float32():
    query, key, value, bias, sinks = tensors([*[(1, 3, 2, 4)] * 3, (3, 3), (2,)], HALF, SINGLE)
    with torch.autocast("cpu"):
        found = ops.attention(query, key, value, bias=bias * 100, sinks=sinks)
    expected = ops.attention(query, key.to(HALF), value.to(HALF), bias=bias * 100, sinks=sinks)
    assert torch.equal(found, expected)


@pytest.mark.parametrize(("kept", "given"), [(HALF, SINGLE), (SINGLE, HALF)])
def test_the_callers_own_cache_is_written(kept, given):
    cache = torch.zeros(1, 2, 1, dtype=kept)
    with torch.autocast("cpu"):
        assert ops.update_cache(cache, torch.ones(1, 1, 1, dtype=given), [[1]]) is cache
    assert cache.flatten().tolist() == [0, 1]


def test_one_dtype_is_kept():
    with torch.autocast("cpu"):
        assert ops.matmul(*tensors([(2, 2)] * 2, SINGLE, SINGLE)).dtype == SINGLE


def test_what_pytorch_refuses_is_refused_with_the_callers_dtypes():
    with pytest.raises(errors.DTypeError, match="b has dtype float32, but a has bfloat16"):
        ops.matmul(*tensors([(2, 2)] * 2, HALF, SINGLE))
    with torch.autocast("cpu"):
        with pytest.raises(errors.DTypeError, match="b has dtype float32, but a has float64"):
            ops.matmul(*tensors([(2, 2)] * 2, DOUBLE, SINGLE))
        with pytest.raises(errors.DTypeError):
            ops.add(torch.ones(2), torch.ones(2, dtype=torch.int32))
        with pytest.raises(errors.ShapeError):
            ops.matmul(*tensors([(2, 3)] * 2, HALF, SINGLE))
