"""The transformations that PyTorch's modes are made of. Each one's source must run alone."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from opspec import errors
from opspec.backend import Program
from opspec.runtimes.common._suite.steps import Function
from opspec.runtimes.torch import _arrays, _private


def to_native(array: Any, variable: bool) -> Any:
    return _arrays.from_numpy(array)


def to_numpy(tensor: Any) -> Any:
    return _arrays.to_numpy(tensor)


def gradients_of(outputs: list[Any], sources: list[Any], cotangents: list[Any], keep: bool) -> Any:
    """A source that no output depends on has zeros for its gradient."""
    pairs = [pair for pair in zip(outputs, cotangents, strict=True) if pair[0].requires_grad]
    if not pairs:
        return [torch.zeros_like(source) for source in sources]
    wanted, given = zip(*pairs, strict=True)
    return torch.autograd.grad(wanted, sources, given, create_graph=keep, materialize_grads=True)


def with_gradients(function: Function, program: Program) -> Function:
    def run(cotangents: list[Any], *tensors: Any) -> Any:
        tensors = tuple(tensor.detach() for tensor in tensors)
        sources = [tensors[n].requires_grad_() for n in program.differentiate]
        outputs = function(*tensors)
        # A backward pass may write over what the forward pass returned.
        kept = _private.map_tensors(torch.clone, outputs)
        return kept, gradients_of(program.floating(outputs), sources, cotangents, False)

    return run


def with_functional_gradients(function: Function, program: Program) -> Function:
    def run(cotangents: list[Any], *tensors: Any) -> Any:
        def of_sources(*sources: Any) -> Any:
            replaced = dict(zip(program.differentiate, sources, strict=True))
            outputs = function(*(replaced.get(n, tensor) for n, tensor in enumerate(tensors)))
            return program.floating(outputs), outputs

        sources = [tensors[n] for n in program.differentiate]
        _, backward, outputs = torch.func.vjp(of_sources, *sources, has_aux=True)
        return outputs, backward(cotangents)

    return run


def with_tangents(function: Function, program: Program) -> Function:
    def run(tangents: list[Any], *tensors: Any) -> Any:
        def of_sources(*sources: Any) -> Any:
            replaced = dict(zip(program.differentiate, sources, strict=True))
            outputs = function(*(replaced.get(n, tensor) for n, tensor in enumerate(tensors)))
            return program.floating(outputs), outputs

        sources = tuple(tensors[n] for n in program.differentiate)
        _, found, outputs = torch.func.jvp(of_sources, sources, tuple(tangents), has_aux=True)
        return outputs, found

    return run


def differentiated_twice(function: Function, program: Program) -> Function:
    def run(cotangents: list[Any], tangents: list[Any], *tensors: Any) -> Any:
        tensors = tuple(tensor.detach() for tensor in tensors)
        sources = [tensors[n].requires_grad_() for n in program.differentiate]
        cotangents = [cotangent.detach().requires_grad_() for cotangent in cotangents]
        outputs = function(*tensors)
        first = gradients_of(program.floating(outputs), sources, cotangents, True)
        return outputs, gradients_of(first, [*cotangents, *sources], tangents, False)

    return run


def in_second_lane(function: Function, program: Program) -> Function:
    """Runs `function` under vmap beside a lane of zeros, which must not leak into it."""

    def lanes(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(lanes, value))
        zeros = torch.zeros_like(value)
        return _arrays.from_numpy(np.stack([to_numpy(zeros), to_numpy(value)]))

    def run(*arguments: Any) -> Any:
        # A call may have no tensors.
        batched = torch.vmap(lambda _, *each: function(*each))
        stacked = list(map(lanes, arguments))
        outputs = batched(torch.zeros(2), *stacked)
        for argument, both in zip(arguments, stacked, strict=True):
            if isinstance(argument, torch.Tensor):  # It shows what the call wrote to its lane.
                argument.copy_(both[1].detach())
        return _private.map_tensors(lambda output: output[1], outputs)

    return run


def exported(function: Function, program: Program) -> Function:
    loaded: list[Function] = []

    class Model(torch.nn.Module):
        def forward(self, *tensors: Any) -> Any:
            return function(*tensors)

    def run(*tensors: Any) -> Any:
        if not loaded:
            loaded.append(torch.export.export(Model(), tensors).module())
        return loaded[0](*tensors)

    return run


def compiled(function: Function, program: Program, dynamic: bool = False) -> Function:
    """Dynamo wraps an op's error in one of its own, which this takes off again."""
    torch.compiler.reset()
    optimized = torch.compile(function, fullgraph=True, dynamic=dynamic)

    def run(*tensors: Any) -> Any:
        try:
            return optimized(*tensors)
        except Exception as error:
            cause: Any = error
            while cause is not None and not isinstance(cause, errors.OpError):
                cause = cause.__cause__ or cause.__context__
            raise cause or error from None

    return run


def compiled_for_any_size(function: Function, program: Program) -> Function:
    return compiled(function, program, dynamic=True)
