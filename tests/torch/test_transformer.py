"""What the suite's cases do not show of PyTorch's transformer ops."""

import pytest
import torch

import opspec.torch as ops

torch.manual_seed(0)
MASK, LABELS = torch.rand(1, 131, 140) < 0.6, torch.randint(-1, 600, (70,))


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


#: Each has more rows than a block, and not a multiple of them.
IN_BLOCKS = {
    "attention": (
        lambda *x: ops.attention(*x, MASK, window=2),
        (normal(1, 131, 2, 2), normal(1, 140, 1, 2), normal(1, 140, 1, 2)),
    ),
    "causal attention": (
        lambda *x: ops.attention(*x, causal=True),
        (normal(1, 131, 2, 2), normal(1, 7, 1, 2), normal(1, 7, 1, 2)),
    ),
    "smoothed loss": (
        lambda *x: ops.linear_cross_entropy(*x, LABELS, -1, label_smoothing=0.1),
        (normal(70, 3), normal(600, 3)),
    ),
    "linear_cross_entropy": (
        lambda *x: ops.linear_cross_entropy(*x, LABELS, -1),
        (normal(70, 3), normal(600, 3)),
    ),
}


@pytest.mark.parametrize("op", IN_BLOCKS)
def test_blocks_keep_every_derivative(op):
    assert torch.autograd.gradcheck(*IN_BLOCKS[op], check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(*IN_BLOCKS[op], check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("op", IN_BLOCKS)
def test_a_batch_of_gradients_is_each_gradient(op):
    function, (first, *rest) = IN_BLOCKS[op]
    gradient = torch.func.grad(lambda *x: function(*x).square().sum(), (0, 1))
    both = torch.vmap(lambda x: gradient(x, *rest))(torch.stack([first * 2, first]))
    wanted = torch.autograd.grad(function(first, *rest).square().sum(), [first, rest[0]])
    torch.testing.assert_close([each[1] for each in both], list(wanted))


@pytest.mark.parametrize("compiled", [False, True])
def test_the_backward_pass_keeps_no_scores_and_no_logits(compiled):
    x, kept = torch.randn(1, 1024, 1, 8, requires_grad=True), []

    def both(x):
        labels = torch.zeros(1024, dtype=torch.long)
        return ops.attention(x, x, x, causal=True), ops.linear_cross_entropy(
            x[0, :, 0], x[0, :, 0], labels
        )

    function = torch.compile(both, backend="aot_eager", fullgraph=True) if compiled else both
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()), lambda t: t):
        function(x)
    assert 0 < sum(kept) < 1024**2 / 8


def test_a_product_keeps_its_precision_when_the_process_gives_that_up():
    a, b = torch.randn(2, 256, 256)
    torch.set_float32_matmul_precision("medium")
    try:
        assert torch.equal(ops.matmul(a, b), (a.double() @ b.double()).float())
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_nan_stays_out_of_the_gradients_that_it_has_no_part_in():
    rows = torch.tensor([[1, 2], [torch.nan, torch.inf]], requires_grad=True)
    weight = torch.ones(3, 2, requires_grad=True)
    loss = ops.cross_entropy(rows, [0, -100]) + ops.linear_cross_entropy(rows, weight, [0, -100])
    by_rows, by_weight = torch.autograd.grad(loss.sum(), [rows, weight])
    assert by_rows[1].tolist() == [0, 0] and by_weight.isfinite().all()


def experts(rows):
    return torch.randn(rows, 4), torch.randn(8, 4, 5), torch.tensor([0, 2, rows - 2, *[0] * 5])


def tokens(rows):
    return torch.randn(rows, 4), torch.randn(9, 4), torch.randint(9, (rows,))


def rotated(rows):
    return torch.randn(2, rows, 3, 8), *torch.randn(2, 1, rows, 2)


@pytest.mark.parametrize(
    ("function", "make", "axes"),
    [
        (ops.ragged_dot, experts, [0, None, None]),
        (lambda *x: ops.linear_cross_entropy(*x, label_smoothing=0.1), tokens, [0, None, 0]),
        (ops.rope, rotated, [1, 1, 1]),
        (
            lambda *x: ops.attention(*x, causal=True, window=3),
            lambda rows: [torch.randn(2, rows, heads, 8) for heads in (4, 2, 2)],
            [1, 1, 1],
        ),
    ],
    ids=["ragged_dot", "linear_cross_entropy", "rope", "attention"],
)
def test_an_exported_program_serves_any_length(function, make, axes):
    class Model(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    length = torch.export.Dim("m", min=6, max=4096)
    shapes = tuple(None if axis is None else {axis: length} for axis in axes)
    program = torch.export.export(Model(), tuple(make(20)), dynamic_shapes=(shapes,)).module()
    for inputs in map(make, (6, 7, 300)):
        torch.testing.assert_close(program(*inputs), function(*inputs))
