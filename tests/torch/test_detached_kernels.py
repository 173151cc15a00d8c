"""A binding whose spec has a gradient raises if its kernel loses it, and at no other time."""

import importlib

import pytest
import torch
from torch.autograd import forward_ad

import opspec.torch as ops
from opspec import errors

SPEC = """\
format: 1
op: shift
summary: Add the parts and an offset.
inputs:
  parts: {dtype: [float32, int32], list: true, shape: [rows], doc: The terms.}
  offset: {dtype: float32, shape: [rows], doc: One more.}
outputs:
  total: {dtype: float32, shape: [rows], accuracy: derived, doc: The sums.}
  order: {dtype: int64, shape: [rows], accuracy: exact, doc: Their order.}
gradient: [parts]
"""
KERNEL = """\
def shift(parts, offset):
    total = sum(part.detach() for part in parts) + offset.detach()
    return total, total.argsort()
"""
LOST = r"gelu: the spec has a gradient by x, .* \[keeps-gradient\]"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(3))

    def forward(self, x):
        return ops.gelu(x * self.weight)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def with_tangent(x):
    with forward_ad.dual_level():
        return ops.gelu(forward_ad.make_dual(x, x))


def total(x):
    return ops.gelu(x).sum()


def inner_gradient_without_outer(x):
    """`torch.func.grad` turns gradients on for its own level alone."""
    weight = x.clone().requires_grad_()
    with torch.no_grad():
        return torch.func.grad(lambda y: (ops.gelu(weight) * y).sum())(x)


DIFFERENTIATING = {
    "eager": lambda x: Model()(x),
    "compile": lambda x: compiled(Model())(x),
    "export": lambda x: torch.export.export(Model(), (x,)),
    "strict export": lambda x: torch.export.export(Model(), (x,), strict=True),
    "vmap": lambda x: torch.vmap(ops.gelu)(x.requires_grad_()),
    "grad": torch.func.grad(total),
    "vmap of grad": torch.vmap(torch.func.grad(total)),
    "grad of vmap": torch.func.grad(lambda x: torch.vmap(total)(x).sum()),
    "forward": with_tangent,
    "jacfwd": torch.func.jacfwd(total),
    "jvp of vmap": lambda x: torch.func.jvp(torch.vmap(total), (x,), (x,)),
}
NOT_DIFFERENTIATING = {
    "a constant": ops.gelu,
    "no_grad": lambda x: torch.no_grad()(Model())(x),
    "inference_mode": lambda x: torch.inference_mode()(Model())(x),
    "compile": lambda x: torch.no_grad()(compiled(Model()))(x),
    "export": lambda x: torch.export.export(Model().requires_grad_(False), (x,)),
    "vmap": torch.vmap(ops.gelu),
    "grad by another tensor": inner_gradient_without_outer,
    "jvp by another tensor": lambda x: torch.func.jvp(lambda y: ops.gelu(x) * y, (x + 1,), (x,)),
    "empty": lambda x: ops.gelu(x[:0].requires_grad_()),
}


@pytest.fixture
def detaching(monkeypatch):
    monkeypatch.setattr("opspec.runtimes.torch.transformer.gelu", lambda x, _: x.detach().sin())


@pytest.mark.parametrize("way", DIFFERENTIATING)
def test_a_kernel_that_detaches_raises_where_a_derivative_is_taken(way, request):
    DIFFERENTIATING[way](torch.ones(2, 3))
    request.getfixturevalue("detaching")
    # Dynamo wraps the error in a RuntimeError of its own.
    with pytest.raises(RuntimeError, match=LOST):
        DIFFERENTIATING[way](torch.ones(2, 3))


@pytest.mark.parametrize("way", NOT_DIFFERENTIATING)
def test_a_kernel_that_detaches_runs_where_none_is(way, detaching):
    NOT_DIFFERENTIATING[way](torch.ones(2, 3))


def test_a_project_is_held_to_the_inputs_that_its_spec_lists(scratch, opspec):
    scratch.replace("pyproject.toml", '"numpy"', '"torch"')
    scratch.write("specs/demo/pick.yaml", "").unlink()
    scratch.write("specs/demo/shift.yaml", SPEC)
    scratch.write("PACKAGE/kernels/torch/demo.py", KERNEL)
    assert (result := opspec("generate")).status == 0, result.err
    shift = importlib.import_module(f"{scratch.package}.torch").shift
    fixed, trained = torch.ones(2), torch.ones(2, requires_grad=True)
    assert shift([fixed, fixed], trained).total.tolist() == [3, 3]
    with pytest.raises(errors.FailedPreconditionError, match="by parts") as caught:
        shift([fixed, trained], fixed)
    assert (caught.value.op, caught.value.rule) == ("shift", "keeps-gradient")


def test_weights_that_have_no_effect_get_a_gradient_of_zeros():
    table, weights = torch.tensor([[-0.0], [2.0]]), torch.ones(2, requires_grad=True)
    rows = ops.embedding_lookup_ragged(table, [0, 1], [0, 2], weights, max_sequence_length=2)
    assert torch.equal(rows[0], table) and rows[0, 0].signbit()
    assert torch.autograd.grad(rows.sum(), weights)[0].tolist() == [0, 0]
