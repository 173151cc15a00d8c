"""An op that writes in place, on PyTorch's tensors."""

import importlib

import numpy as np
import pytest
import torch

from opspec import errors

SPEC = """\
format: 1
op: pick
summary: Replace the first row of a cache, and count the calls.
inputs:
  cache: {dtype: [float32, bfloat16], shape: [rows, width], doc: The rows.}
  count: {dtype: int32, shape: [], doc: The calls so far.}
  row: {dtype: float32, shape: [width], doc: The new row.}
outputs:
  new_cache: {in_place: cache, accuracy: rounded, doc: The rows.}
  new_count: {in_place: count, accuracy: exact, doc: One more.}
"""
REFERENCE = """\
def pick(cache, count, row):
    cache[:1] = row
    return cache, count + 1
"""
STALE = """\
from opspec.testing import implements

@implements("pick", "torch", modes=["eager", "vmap", "export"])
def pick(cache, count, row):
    cache[:1] = row
    return cache, count + 1
"""


@pytest.fixture
def pick(scratch, opspec):
    scratch.replace("pyproject.toml", '"numpy"', '"torch"')
    scratch.write("specs/demo/pick.yaml", SPEC)
    scratch.write("PACKAGE/references/demo.py", REFERENCE)
    scratch.write("PACKAGE/kernels/torch/demo.py", REFERENCE)
    assert opspec("generate").status == 0
    return importlib.import_module(f"{scratch.package}.torch").pick


def zero():
    return torch.zeros((), dtype=torch.int32)


def compiled(function, *_):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def exported(function, *examples):
    class Model(torch.nn.Module):
        def forward(self, cache, count, row):
            return function(cache, count, row)

    return torch.export.export(Model(), examples).module()


@pytest.mark.parametrize("wrap", [lambda function, *_: function, compiled, exported])
def test_a_view_is_written_and_returned_itself(pick, wrap):
    whole, count, row = torch.zeros(2, 4), zero(), torch.tensor([1.0, 2.0])
    cache = whole[:, ::2]
    run = wrap(pick, cache, count, row)
    run(cache, count, row)
    result = run(cache, count, row)
    assert result[0] is cache and result[1] is count
    assert whole.tolist() == [[1, 0, 2, 0], [0, 0, 0, 0]] and count == 2


@pytest.mark.parametrize("wrap", [lambda function: function, compiled])
def test_a_parameter_is_written_under_no_grad(pick, wrap):
    weight, count = torch.nn.Parameter(torch.zeros(1, 2)), zero()
    with pytest.raises(Exception, match=r"call it under torch.no_grad\(\)"):
        wrap(pick)(weight, count, torch.ones(2))
    assert count == 0
    with torch.no_grad():
        assert wrap(pick)(weight, count, torch.ones(2))[0] is weight
    assert weight.tolist() == [[1, 1]] and weight.requires_grad and weight.is_leaf


def test_a_write_that_would_be_lost_is_refused(pick):
    cache, row, count, array = torch.zeros(2, 2), torch.ones(2), zero(), np.zeros((2, 2), "f4")
    for arguments, reason in [
        ((array, count, row), "it is a NumPy array"),
        ((torch.zeros(2).expand(2, 2), count, row), "broadcast"),
        ((torch.zeros(3).unfold(0, 2, 1), count, row), "overlap"),
        ((cache, count, cache[1]), "shares memory with row"),
        ((torch.from_numpy(array), count, torch.from_numpy(array[1])), "shares memory with row"),
    ]:
        with pytest.raises(errors.InvalidArgumentError, match=reason):
            pick(*arguments)
    with pytest.raises(Exception, match="shares memory with row"):
        compiled(lambda cache, count: pick(cache, count, cache[1]))(cache, count)
    assert count == 0
    both = torch.arange(4.0).reshape(2, 2)
    assert pick(both[None, :, 0], count, both[:, 1])[0].tolist() == [[1, 3]]


def test_the_suite_passes_the_binding_and_fails_a_stale_argument_in_each_mode(
    pick, scratch, opspec
):
    modes = ["--mode", "eager", "--mode", "vmap", "--mode", "export"]
    result = opspec("conform", "--profile", "smoke", *modes)
    assert result.status == 0, result.out + result.err
    scratch.write("mine.py", STALE)
    result = opspec("conform", "--profile", "smoke", "--impl", "mine")
    assert "the argument count is still" in result.out and "FAILED: 0 passed" in result.out, (
        result.out
    )
