"""The PyTorch bindings inside a user's own code. The suite covers each op in each mode."""

import io

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

import opspec.torch as ops
from opspec import errors

TABLE = torch.arange(12.0).reshape(4, 3)
IDS = torch.tensor([3, 0, 3])


class Pooling(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Parameter(TABLE.clone())

    def forward(self, ids):
        return ops.segment_sum(ops.embedding_lookup(self.table, ids), ids % 2, 2).tanh()


def pooled(ids):
    return torch.zeros(2, 3).index_add(0, ids % 2, TABLE[ids]).tanh()


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_model_compiles_whole_and_trains(dynamic):
    model, eager = Pooling(), Pooling()
    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for ids in (IDS, torch.tensor([0, 1, 0, 0, 2])):
        assert torch.equal(compiled(ids), pooled(ids))
        compiled(ids).sum().backward()
        eager(ids).sum().backward()
    torch.testing.assert_close(model.table.grad, eager.table.grad)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_model_is_saved_and_takes_any_length(strict):
    sizes = ({0: torch.export.Dim("ids", min=2)},)
    program, file = (
        torch.export.export(Pooling(), (IDS,), dynamic_shapes=sizes, strict=strict),
        io.BytesIO(),
    )
    torch.export.save(program, file)
    ids = torch.tensor([0, 1, 0, 0, 2])
    assert torch.equal(torch.export.load(file).module()(ids), pooled(ids))


def test_a_bad_id_raises_eagerly_and_gives_the_compiled_result_in_a_graph():
    bad = torch.tensor([1, 4])
    with pytest.raises(errors.OutOfRangeError):
        ops.embedding_lookup(TABLE, bad)
    with pytest.raises(errors.OutOfRangeError):
        torch.func.grad(lambda table: ops.embedding_lookup(table, bad).sum())(TABLE)
    graphs = []

    def recording(graph, inputs):
        graphs.append(torch.fx.experimental.proxy_tensor.make_fx(graph)(*inputs))
        return graph

    found = torch.compile(ops.embedding_lookup, fullgraph=True, backend=recording)(TABLE, bad)
    assert found.tolist() == [[3, 4, 5], [0, 0, 0]]
    assert "_local_scalar_dense" not in graphs[0].code


def test_second_derivatives_and_checkpoints():
    def loss(table):
        return ops.embedding_lookup(table, IDS).pow(3).sum()

    expected = torch.func.hessian(lambda table: table[IDS].pow(3).sum())(TABLE)
    torch.testing.assert_close(torch.func.hessian(loss)(TABLE), expected)
    table = TABLE.clone().requires_grad_()
    checkpoint(loss, table, use_reentrant=False).backward()
    torch.testing.assert_close(table.grad, torch.func.grad(loss)(TABLE))


def test_a_sparse_table_trains_with_sparse_adam():
    table = torch.nn.Parameter(TABLE.clone())
    ops.embedding_lookup(ops.SparseTable(table), IDS).sum().backward()
    assert table.grad.is_sparse
    assert table.grad.to_dense()[:, 0].tolist() == [1, 0, 0, 2]
    torch.optim.SparseAdam([table], lr=1).step()
    assert (table != TABLE).any(1).tolist() == [True, False, False, True]


def test_autocast_meta_tensors_and_host_arrays():
    with torch.autocast("cpu"):
        assert ops.embedding_lookup(TABLE, IDS, max_norm=1.0).dtype == torch.float32
    assert ops.embedding_lookup(TABLE.to("meta"), IDS).device.type == "meta"
    assert torch.equal(ops.embedding_lookup(TABLE, np.array([3, 0, 3])), TABLE[IDS])
    assert torch.equal(ops.embedding_lookup(TABLE.numpy(), [3, 0, 3]), TABLE[IDS])


def test_inductor_compiles_the_gradient_of_a_table_with_one_element():
    table = torch.ones(1, requires_grad=True)
    torch.compile(ops.embedding_lookup, fullgraph=True)(table, IDS * 0).sum().backward()
    assert table.grad.tolist() == [3]
