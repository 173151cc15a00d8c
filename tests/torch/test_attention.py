"""What the suite's cases do not show of attention on PyTorch: its paths, their work and memory, and decoding."""

import functools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import opspec.numpy
import opspec.torch as ops

torch.manual_seed(0)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


HEADS = {"query": normal(2, 600, 2, 3), "key": normal(2, 650, 1, 3), "value": normal(2, 650, 1, 2)}
#: Each has the tensors to differentiate by beside `HEADS`, and its other arguments.
LONG_CALLS = {
    "fused, in chunks": ({}, {"window": 3, "offset": 100}),
    "fused, aligned": ({}, {"window": 3, "offset": torch.tensor([-9, 100])}),
    "causal with lengths": (
        {},
        {"causal": True, "offset": -130, "lengths": torch.tensor([650, 99])},
    ),
    "a row of bias, in chunks": (
        {"bias": normal(2, 1, 650), "sinks": normal(2)},
        {"window": 3, "softcap": 0.7},
    ),
    "a shared bias": ({"bias": normal(600, 650)}, {"window": 3, "offset": torch.tensor([-9, 100])}),
    "a column of bias": ({"bias": normal(600, 1), "sinks": normal(2)}, {"causal": True}),
}


@pytest.mark.parametrize("call", LONG_CALLS)
def test_each_path_has_the_result_on_numpy_and_every_derivative(call):
    more, options = LONG_CALLS[call]
    sources = HEADS | more
    arrays = {
        n: x.detach().numpy() if torch.is_tensor(x) else x for n, x in (sources | options).items()
    }
    wanted = torch.from_numpy(opspec.numpy.attention(**arrays))
    torch.testing.assert_close(ops.attention(**sources, **options), wanted)
    with torch.no_grad():
        torch.testing.assert_close(ops.attention(**sources, **options), wanted)
    directions, cotangent = (
        [torch.randn_like(x) for x in sources.values()],
        torch.randn_like(wanted),
    )

    def along(step):
        """A function of one number, so that a wrong derivative costs no whole Jacobian to report."""
        moved = {
            n: x.detach() + step * d for (n, x), d in zip(sources.items(), directions, strict=True)
        }
        return (ops.attention(**moved, **options) * cotangent).sum()

    zero = torch.zeros((), dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(along, zero, rtol=1e-6, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(along, zero, rtol=1e-6)


class Work(TorchDispatchMode):
    """Counts the elements that operators make, and notes the operators."""

    def __init__(self):
        super().__init__()
        self.elements, self.names = 0, []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        made = [] if function.is_view else filter(torch.is_tensor, tree_leaves(result))
        self.elements += sum(each.numel() for each in made)
        self.names.append(function.__name__)
        return result


@pytest.mark.parametrize("softcap", [None, 5.0])
@pytest.mark.parametrize("offset", [None, 50, torch.tensor([-20, 50])], ids=str)
def test_the_work_in_a_window_is_linear_in_the_length(offset, softcap):
    def of(length):
        x = torch.randn(2, length, 1, 32, requires_grad=True)
        with Work() as work:
            ops.attention(x, x, x, window=32, offset=offset, softcap=softcap).sum().backward()
        return work.elements

    assert 3.5 < of(4096) / of(1024) < 4.3


def test_a_step_of_decoding_is_one_fused_call_on_the_keys_that_it_sees():
    cache = torch.randn(1, 4096, 2, 8)
    with Work() as work:
        ops.attention(cache[:, :1], cache, cache, causal=True, offset=20)
    assert sum("flash" in name for name in work.names) == 1
    assert work.elements < 4096


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", ["offset", "lengths", "bias", "softcap", "sinks"])
def test_no_argument_makes_the_backward_pass_keep_scores_or_masks(name, compiled):
    x, kept = torch.randn(1, 1024, 1, 8, requires_grad=True), []
    given = {"offset": 3, "lengths": torch.tensor([1000]), "softcap": 5.0}
    given |= {"bias": torch.randn(1024), "sinks": torch.randn(1)}
    function = functools.partial(ops.attention, causal=True, **{name: given[name]})
    if compiled:
        torch.compiler.reset()
        function = torch.compile(function, backend="aot_eager", fullgraph=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()), lambda t: t):
        function(x, x, x)
    assert 0 < sum(kept) < 1024**2 / 8


@pytest.mark.parametrize("number", [int, torch.tensor])
def test_a_loop_of_decoding_is_not_compiled_again_for_each_step(number):
    x, graphs = torch.randn(1, 12, 2, 4), []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    step = torch.compile(
        lambda query, offset: ops.attention(query, x, x, causal=True, window=2, offset=offset),
        backend=backend,
        fullgraph=True,
    )
    steps = [step(x[:, n : n + 1].clone(), number(n)) for n in range(12)]
    torch.testing.assert_close(torch.cat(steps, 1), ops.attention(x, x, x, causal=True, window=2))
    assert len(graphs) <= 2  # An int becomes a symbol once it has changed.


def test_an_exported_program_takes_any_lengths_and_has_gradients():
    class Layer(torch.nn.Module):
        def forward(self, query, cache, sinks):
            offset = cache.shape[1] - query.shape[1]
            return ops.attention(
                query, cache, cache, causal=True, window=9, offset=offset, sinks=sinks
            )

    lengths = [{1: torch.export.Dim(name, min=2, max=4096)} for name in "nm"]
    example = normal(1, 5, 2, 3), normal(1, 20, 1, 3), normal(2)
    program = torch.export.export(Layer(), example, dynamic_shapes=(*lengths, None)).module()
    given = normal(1, 140, 2, 3), normal(1, 300, 1, 3), normal(2)
    found, wanted = program(*given), Layer()(*given)
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), given) for y in (found, wanted))
    )
