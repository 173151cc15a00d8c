"""PyTorch's and JAX's own functions as sources of golden vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch

from opspec.conformance.recording import Source
from opspec.conformance.tensors import map_arrays
from opspec.runtimes.torch._arrays import from_numpy, to_numpy


def of_torch(title: str, function: Callable[..., Any], differentiate: tuple[str, ...]) -> Source:
    """`function` takes the spec's arguments by name, with PyTorch's tensors."""

    def call(**arguments: object) -> object:
        result = function(**map_arrays(from_numpy, arguments))
        return tuple(map(to_numpy, result)) if isinstance(result, tuple) else to_numpy(result)

    def gradients(**arguments: object) -> dict[str, object]:
        tensors = map_arrays(from_numpy, arguments)
        given = [name for name in differentiate if name in tensors]
        sources = [tensors[name].requires_grad_() for name in given]
        found = torch.autograd.grad(function(**tensors).sum(), sources)
        return dict(zip(given, map(to_numpy, found), strict=True))

    version = f"torch {torch.__version__.partition('+')[0]}"
    return Source(title, lambda: version, call, gradients if differentiate else None)


def of_jax(title: str, function: Callable[..., Any], differentiate: tuple[str, ...]) -> Source:
    """`function` takes the spec's arguments by name, with JAX's arrays."""

    def call(**arguments: object) -> object:
        with jax.enable_x64():
            return jax.tree.map(np.asarray, function(**map_arrays(jax.device_put, arguments)))

    def gradients(**arguments: object) -> dict[str, object]:
        with jax.enable_x64():
            tensors = map_arrays(jax.device_put, arguments)
            sources = {name: tensors[name] for name in differentiate if name in tensors}
            found = jax.grad(lambda given: function(**tensors | given).sum())(sources)
        return {name: np.asarray(gradient) for name, gradient in found.items()}

    version = f"jax {jax.__version__}"
    return Source(title, lambda: version, call, gradients if differentiate else None)
