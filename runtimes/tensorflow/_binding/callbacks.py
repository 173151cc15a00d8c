"""Puts an op with effects in a graph as a call of its binding, so that it acts on every run."""

from __future__ import annotations

import contextvars
import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import tensorflow as tf

from opspec import errors
from opspec.runtimes.tensorflow._private import under_xla


def in_graphs(kernels: ModuleType, binding: Callable[..., Any]) -> Any:
    """Return the binding, which a graph calls back. Under XLA it is left to refuse."""
    signature = inspect.signature(binding)

    @functools.wraps(binding)
    def call(*args: Any, **kwargs: Any) -> Any:
        if tf.executing_eagerly() or under_xla():
            return binding(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = dict(bound.arguments)
        name = arguments.pop("name") or binding.__name__
        describe = getattr(kernels, f"{binding.__name__}_specs", None)
        with kernels.state() as state:
            specs = describe(state, **arguments) if describe else None
            handles = state.handles() if hasattr(state, "handles") else []
        return _called_back(binding, arguments, specs, handles, name)

    return call


def _replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each tensor or variable in nested lists. Other containers are left whole."""
    if isinstance(value, list | tuple):
        items = [_replaced(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    is_dense = isinstance(value, tf.Tensor | tf.Variable) or hasattr(value, "__tf_tensor__")
    return change(value) if is_dense else value


def _called_back(
    binding: Callable[..., Any],
    arguments: dict[str, Any],
    specs: Any,
    handles: list[tf.Tensor],
    name: str,
) -> Any:
    tensors: list[tf.Tensor] = []

    def take(value: object) -> object:
        tensors.append(tf.convert_to_tensor(value))
        return tensors[-1]

    held = {key: _replaced(value, take) for key, value in arguments.items()}
    # The graph runs in other threads, which lack the caller's contexts.
    context = contextvars.copy_context()

    def run(*values: tf.Tensor) -> list[tf.Tensor]:
        left = iter(values)
        given = {key: _replaced(value, lambda _: next(left)) for key, value in held.items()}
        try:
            result = context.copy().run(binding, **given)
        except errors.OpError as error:
            # The graph makes an InvalidArgumentError of this, as it does of any broken rule.
            raise ValueError(str(error)) from None
        return [] if specs is None else tf.nest.flatten(result)

    flat = [] if specs is None else tf.nest.flatten(specs)
    # A graph keeps the order of the ops that take a variable's handle.
    results = tf.py_function(run, [*tensors, *handles], [spec.dtype for spec in flat], name=name)
    if specs is None:
        return None
    shaped = [
        tf.ensure_shape(tf.stop_gradient(r), s.shape) for r, s in zip(results, flat, strict=True)
    ]
    result = tf.nest.pack_sequence_as(specs, shaped)
    if hasattr(specs, "__dict__"):  # A subclass of tuple may carry more than its items.
        vars(result).update(vars(specs))
    return result
