"""A foreign kernel is a real operator of PyTorch."""

import importlib
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad

from opspec import errors

_shared = runpy.run_path(str(Path(__file__).parent.parent / "examples/foreign_projects.py"))
c_kernel, kinds = _shared["c_kernel"], _shared["kinds"]
pytestmark = pytest.mark.usefixtures("c_kernel", "kinds")

X, SLOPE = torch.tensor([[1.0, -2], [-4, 3]]), torch.tensor([0.5, 0.25])
Y, BY_X, BY_SLOPE = [[1, -0.5], [-2, 3]], [[1, 0.25], [0.5, 1]], [-4, -2]
module = importlib.import_module


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def prelu(x):
    return module("c_kernel.torch").prelu(x, SLOPE)


def total(x):
    return prelu(x).sum()


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


def leaf(tensor):
    return tensor.clone().requires_grad_()


def with_tangent(function):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(X, X))


def test_the_suite_passes(opspec, c_kernel, monkeypatch):
    monkeypatch.chdir(c_kernel)
    modes = [f"--mode={name}" for name in ("eager", "grad", "export", "vmap-grad", "forward")]
    result = opspec("conform", "--profile", "smoke", "--backend", "torch", *modes)
    assert result.status == 0, result.out + result.err
    assert "not run on torch: a foreign kernel has no second derivative" in result.out


def test_opcheck_passes():
    module("c_kernel.torch"), module("kinds.torch")
    torch.library.opcheck(torch.ops.c_kernel.prelu, (leaf(X).T, leaf(SLOPE)))
    torch.library.opcheck(torch.ops.kinds.mix, ([leaf(SLOPE), leaf(SLOPE[:0])], None))


def test_the_operator_applies_the_rules_with_no_binding():
    module("c_kernel.torch"), module("kinds.torch")
    with pytest.raises(errors.ShapeError, match="slope-dim-channels"):
        torch.ops.c_kernel.prelu(X, SLOPE[:1])
    assert torch.ops.kinds.take(SLOPE, torch.tensor([1, -1]).int()).tolist() == [0.25, 0]


def test_it_compiles_once_for_any_size_with_its_gradient():
    function, x, slope = (
        compiled(module("c_kernel.torch").prelu, dynamic=True),
        leaf(X),
        leaf(SLOPE),
    )
    function(leaf(torch.ones(5, 3)), leaf(torch.ones(3)))
    with torch.compiler.set_stance("fail_on_recompile"):
        function(x, slope).sum().backward()
    assert (x.grad.tolist(), slope.grad.tolist()) == (BY_X, BY_SLOPE)


def test_a_saved_program_runs_once_the_package_is_imported(c_kernel, tmp_path):
    rows = [{0: torch.export.Dim("rows")}]
    program = torch.export.export(Model(prelu), (torch.ones(5, 2),), dynamic_shapes=rows)
    assert "torch.ops.c_kernel.prelu" in program.graph_module.code
    torch.export.save(program, tmp_path / "model.pt2")
    script = f"""import torch, c_kernel.torch
x = torch.tensor({X.tolist()}, requires_grad=True)
torch.export.load({str(tmp_path / "model.pt2")!r}).module()(x).sum().backward()
print(x.grad.tolist() == {BY_X})"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=c_kernel, capture_output=True, text=True
    )
    assert done.stdout == "True\n", done.stderr


def test_it_works_under_torch_func():
    assert torch.vmap(prelu, 1)(X.T).tolist() == Y
    assert torch.vmap(prelu)(X[:0]).shape == (0, 2)
    assert torch.vmap(torch.func.grad(total))(X).tolist() == BY_X
    assert torch.func.grad(lambda x: torch.vmap(total)(x).sum())(X).tolist() == BY_X
    assert torch.func.jacrev(prelu)(X[0]).diag().tolist() == BY_X[0]


@pytest.mark.parametrize(
    "derivative",
    [
        lambda: with_tangent(prelu),
        lambda: with_tangent(lambda x: torch.ops.c_kernel.prelu(x, SLOPE)),
        lambda: torch.func.jvp(prelu, (X,), (X,)),
        lambda: torch.func.hessian(total)(X),
        lambda: torch.func.grad(lambda x: torch.func.grad(total)(x).sum())(X),
        lambda: torch.autograd.functional.hessian(total, X),
    ],
)
def test_other_derivatives_are_refused(derivative):
    prelu(X)
    with pytest.raises(errors.FailedPreconditionError, match=r"prelu: .* no forward mode"):
        derivative()


def test_without_a_backward_kernel_only_the_gradient_raises(monkeypatch):
    monkeypatch.delattr("c_kernel.kernels.numpy.activation.prelu_backward")
    binding = module("c_kernel.torch").prelu
    for function in (binding, compiled(binding)):
        y = function(leaf(X), SLOPE)
        assert y.tolist() == Y
        with pytest.raises(errors.FailedPreconditionError, match=r"prelu: .* write prelu_backward"):
            y.sum().backward()


def test_its_own_kernel_gets_tensors_and_may_leave_the_gradient_to_numpy(monkeypatch):
    monkeypatch.delattr("kinds.kernels.numpy.kinds.scale")
    scale, x = module("kinds.torch").scale, leaf(X)
    scale(x[:, 0], SLOPE).sum().backward()
    assert x.grad.tolist() == [[0.5, 0], [0.25, 0]]
    with pytest.raises(errors.FailedPreconditionError, match=r"scale: .* no gradient by factor"):
        scale(SLOPE, leaf(SLOPE)).sum().backward()


def test_attributes_reach_the_kernel_as_they_do_on_numpy(tmp_path):
    received, echo = module("kinds.kernels.numpy.kinds").received, module("kinds.torch").echo
    module("kinds.numpy").echo(X.numpy())
    wanted = repr(received[-1])
    torch.export.save(torch.export.export(Model(echo), (X,)), tmp_path / "echo.pt2")
    loaded = torch.export.load(tmp_path / "echo.pt2").module()
    for function in (echo, compiled(echo, dynamic=True), loaded):
        received.clear()
        function(x := leaf(X))[0].sum().backward()
        assert (repr(received[-1]), x.grad.sum()) == (wanted, 4)


def test_lists_of_bfloat16_have_gradients():
    parts, bias = [leaf(SLOPE.bfloat16()), leaf(X[0].bfloat16())], leaf(torch.tensor(2).bfloat16())
    scaled, count, first = compiled(module("kinds.torch").mix)(parts, bias)
    (scaled[1].sum() + first.sum()).backward()
    assert [each.grad.tolist() for each in (*parts, bias)] == [[1, 1], [2, 2], -1]
    assert count == 2


def test_an_exported_program_may_have_a_size_that_the_data_decides():
    program = torch.export.export(Model(module("kinds.torch").positive), (torch.ones(4),))
    assert program.module()(X.ravel()).tolist() == [1, 3]


def test_the_operator_leaves_an_input_that_its_kernel_overwrites():
    module("kinds.torch")
    x = SLOPE.clone()
    assert (torch.ops.kinds.bump(x).tolist(), x.tolist()) == ([1.5, 1.25], [0.5, 0.25])


def test_a_result_may_have_any_strides_and_be_changed_in_place(monkeypatch):
    monkeypatch.setattr("kinds.kernels.numpy.kinds.above_zero", lambda x: x.copy()[::-1])
    assert module("kinds.torch").positive(SLOPE[:1]).tolist() == [0.5]
    prelu(x := leaf(X)).mul_(2).sum().backward()
    assert (x.grad / 2).tolist() == BY_X


def test_an_optional_list_is_traced_batched_and_differentiated():
    add = module("kinds.torch").total
    assert add().tolist() == compiled(add)().tolist() == [0, 0]
    assert torch.equal(torch.vmap(lambda row: add([row, SLOPE]))(X), X + SLOPE)
    for function in (add, compiled(add)):
        function([x := leaf(SLOPE), x]).sum().backward()
        assert x.grad.tolist() == [2, 2]
