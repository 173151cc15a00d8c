"""Portable kernels on PyTorch."""

import importlib
import re

import torch

from opspec.runtimes.torch import _array_api as xp


def test_the_tutorials_op_conforms(checkout, scratch, opspec):
    page = (checkout / "docs/your-own-op.md").read_text()
    for path, text in re.findall(r"Save this as `(\S+)`:\s+```\w+\n(.*?)```", page, re.DOTALL):
        scratch.write(path.replace("my_ops", "PACKAGE"), text)
    scratch.replace("pyproject.toml", '["numpy"]', '["torch"]')
    opspec("generate")
    result = opspec("conform", "--op", "shift", "--profile", "smoke")
    assert result.status == 0, result.out


KERNEL = """
def pick(xp, x, ids, scale, side):
    rows = xp.asarray(x)[..., None] * xp.arange(x.shape[0]) * xp.asarray(0.5, dtype=x.dtype)
    return (xp.where(rows > 0, rows, 0).mT @ xp.sign(x))[ids]
"""


def test_plain_code_compiles_maps_and_follows_its_inputs_device(scratch, opspec):
    scratch.replace("pyproject.toml", '["numpy"]', '["torch"]')
    scratch.write("PACKAGE/kernels/portable/demo.py", KERNEL)
    opspec("generate")
    pick = importlib.import_module(f"{scratch.package}.torch").pick
    x, ids = torch.tensor([1.0, -2.0, 3.0], requires_grad=True), torch.tensor([2, 1]).int()
    y = torch.compile(pick, fullgraph=True, backend="aot_eager", dynamic=True)(x, ids)
    assert y.tolist() == torch.func.vmap(pick, (0, None))(x[None], ids)[0].tolist() == [4, 2]
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [1.5, 0, 1.5]
    assert pick(x.to("meta"), ids.to("meta")).is_meta


def test_functions_that_move_axes_work_under_vmap():
    def kernel(x):
        first, second = xp.unstack(xp.moveaxis(x, 0, 1), axis=1)
        return xp.vecdot(first, xp.take_along_axis(second, torch.tensor([1, 0]).int()))

    assert torch.func.vmap(kernel)(torch.tensor([[[1.0, 2.0], [3.0, 4.0]]])).tolist() == [10]
