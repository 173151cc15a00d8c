"""Keeps eager calls with ever new shapes from using up the process.

JAX compiles a function again for each shape, and keeps thousands of the programs. One of ours holds
up to some 75 memory mappings, and Linux ends a process that has 65,530.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

from opspec.runtimes.jax._private import is_tracer
from opspec.runtimes.jax._sharded_table import to_host

_F = TypeVar("_F", bound=Callable[..., Any])

#: After this many new signatures, over all kernels, the kernels' programs are dropped.
MOST_PROGRAMS = 400
_SHORTEST = 16
# Up to here a call costs about the same at any length, so lengths may as well double.
_DOUBLING = 4096

_kernels: list[Any] = []
_traces = itertools.count(1)


def jitted(*static: int | str) -> Callable[[_F], _F]:
    """Return `jax.jit` for a kernel, with its static arguments given by position or by name."""

    def decorate(kernel: _F) -> _F:
        @functools.wraps(kernel)
        def traced(*args: Any, **kwargs: Any) -> Any:
            if not next(_traces) % MOST_PROGRAMS:
                for each in _kernels:
                    each.clear_cache()
            return kernel(*args, **kwargs)

        numbers = [each for each in static if isinstance(each, int)]
        names = [each for each in static if isinstance(each, str)]
        compiled = jax.jit(traced, static_argnums=numbers or None, static_argnames=names or None)
        _kernels.append(compiled)
        return cast(_F, compiled)

    return decorate


def padded_length(length: int) -> int:
    """Return a power of two for a short length, and at most an eighth more for a long one."""
    power = 1 << (max(length, _SHORTEST) - 1).bit_length()
    step = power if power <= _DOUBLING else power // 16
    return length + -length % step if length else _SHORTEST


def is_on_one_device(array: Any) -> bool:
    """Say whether an array has data that the host can read and write back without a mesh."""
    if isinstance(array, np.ndarray):
        return True
    if is_tracer(array) or not isinstance(array, jax.Array | jax.Ref):
        return False
    return isinstance(getattr(array, "sharding", None), jax.sharding.SingleDeviceSharding)


def placed_like(host: Any, array: Any) -> jax.Array:
    """Move a host value to the one device of `array`, explicitly, as a transfer guard demands."""
    return jax.device_put(host, array.sharding if getattr(array, "committed", False) else None)


def padded(vector: Any, length: int, value: Any) -> jax.Array:
    """Return a longer vector, made on the host, where a new length compiles nothing."""
    if not is_on_one_device(vector):
        with jax.transfer_guard("allow"):  # For the one value.
            return jax.numpy.pad(vector, (0, length - len(vector)), constant_values=value)
    host = to_host(vector)
    return placed_like(np.append(host, np.full(length - len(host), value, host.dtype)), vector)


def cut(array: jax.Array, length: int) -> jax.Array:
    """Return the first rows of an array, by way of the host where it can."""
    if len(array) == length:
        return array
    if is_on_one_device(array):
        return placed_like(to_host(array)[:length], array)
    return jax.lax.slice_in_dim(array, 0, length)
