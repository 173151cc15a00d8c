"""Ragged tensors for the ops that map each element of an input apart."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf


def over_ragged(argument: str, binding: Callable[..., Any]) -> Any:
    """Return the binding, which runs on a ragged argument's values and gives its result the same rows."""
    place = list(inspect.signature(binding).parameters).index(argument)

    @functools.wraps(binding)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = args[place] if place < len(args) else kwargs.get(argument)
        if not isinstance(given, tf.RaggedTensor):
            return binding(*args, **kwargs)
        if place < len(args):
            args = (*args[:place], given.flat_values, *args[place + 1 :])
        else:
            kwargs[argument] = given.flat_values
        return given.with_flat_values(binding(*args, **kwargs))

    return call
