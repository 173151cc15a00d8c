"""Every op takes DTensors, and gives what it gives for the whole tensors."""

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.utils._pytree import tree_leaves, tree_map_only

import opspec.torch as ops
from opspec import errors
from opspec.codegen.project import built_in_project
from opspec.conformance.cases.stored.examples import example_case
from opspec.conformance.expected.interpreter import Evaluator
from opspec.runtimes.torch._arrays import from_numpy

OPS = [op for op in built_in_project().ops.values() if op.family != "tpu_embedding"]


@pytest.fixture(scope="module")
def mesh():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield init_device_mesh("cpu", (1,))
    dist.destroy_process_group()


def results(op, place):
    """Return the outputs of the op's first example, its gradients, and its inputs after the call."""

    def tensor(array):
        placed = place(from_numpy(array))
        return placed.requires_grad_(bool(op.gradient) and placed.is_floating_point())

    example = next(each for each in op.examples if each.gives)
    case = example_case(op, example, 0, Evaluator({}))
    arguments = tree_map_only(np.ndarray, tensor, dict(case.arguments))
    outputs = tree_leaves(getattr(ops, op.name)(**arguments))
    inputs = [x for x in tree_leaves(arguments) if torch.is_tensor(x)]
    if losses := [(x * x).sum() for x in outputs if x.requires_grad]:
        sum(losses).backward()
    return [*outputs, *inputs, *(x.grad for x in inputs if x.grad is not None)]


def assert_same(op, mesh, placement):
    def place(x):
        return distribute_tensor(x, mesh, [placement if x.ndim else Replicate()])

    found = results(op, place)
    assert all(isinstance(x, DTensor) for x in found), op.name
    whole, expected = [x.full_tensor() for x in found], results(op, lambda x: x)
    torch.testing.assert_close(whole, expected, equal_nan=True, msg=lambda m: f"{op.name}: {m}")


def test_replicated_dtensors(mesh):
    for op in OPS:
        assert_same(op, mesh, Replicate())


@pytest.mark.filterwarnings("ignore:Found a non-scalar tensor")
def test_sharded_dtensors(mesh):
    for op in OPS:
        assert_same(op, mesh, Shard(0))


def test_rows_that_are_sharded_stay_so_through_a_norm(mesh):
    x = distribute_tensor(torch.randn(4, 8), mesh, [Shard(0)])
    assert ops.rms_norm(x, distribute_tensor(torch.ones(8), mesh)).placements == (Shard(0),)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("placement", [Replicate(), Shard(0)])
def test_the_fused_loss_of_many_blocks(mesh, placement, compiled):
    torch.manual_seed(0)
    plain = [torch.randn(shape, requires_grad=True) for shape in ((200, 8), (600, 8))]
    spread = [distribute_tensor(x.detach(), mesh, [placement]).requires_grad_() for x in plain]
    labels, loss = torch.randint(600, (200,)), ops.linear_cross_entropy
    function = torch.compile(loss, fullgraph=True, backend="aot_eager") if compiled else loss
    found, expected = function(*spread, distribute_tensor(labels, mesh)), loss(*plain, labels)
    torch.testing.assert_close(
        [x.full_tensor() for x in (found, *torch.autograd.grad(found.sum(), spread))],
        [expected, *torch.autograd.grad(expected.sum(), plain)],
    )


@pytest.mark.parametrize("placement", [Replicate(), Shard(0)])
def test_a_bad_label_raises(mesh, placement):
    logits, labels = (
        distribute_tensor(x, mesh, [placement]) for x in (torch.ones(2, 3), torch.tensor([0, 3]))
    )
    with pytest.raises(errors.OutOfRangeError, match="label-in-range"):
        ops.cross_entropy(logits, labels)
