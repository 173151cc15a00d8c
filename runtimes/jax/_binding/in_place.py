"""Writes an op's results to the caller's Refs, and to Flax's and Keras's variables."""

from __future__ import annotations

from typing import Any

import jax

from opspec.runtimes.common.in_place import Writes
from opspec.runtimes.jax._binding.checking import checking, is_variable, reads_variables, unwrapped
from opspec.runtimes.jax._sharded_table import ShardedTable


def _value(tensor: Any) -> Any:
    return tensor[...] if isinstance(tensor, jax.Ref) else tensor


class JaxWrites(Writes):
    def obstacle(self, given: Any) -> str | None:
        if isinstance(given, ShardedTable):
            return "it is a ShardedTable; pass an array or a Ref"
        if checking.value and (reads_variables.value or is_variable(given)):
            return "`checked` can write no variable; give it arrays alone, and store the results"
        tensor = unwrapped(given)
        if hasattr(given, "assign") and given.dtype != tensor.dtype:
            return "it is cast as it is read; call the op outside Keras's autocast"
        return super().obstacle(tensor)

    def is_mutable(self, given: Any) -> bool:
        return is_variable(given)

    def overlap(self, target: Any, other: Any) -> bool:
        return target is other or (isinstance(other, jax.Ref) and unwrapped(target) is other)

    def copy(self, tensor: Any) -> Any:
        return _value(tensor)

    def store(self, target: Any, result: Any) -> Any:
        if hasattr(target, "assign"):
            target.assign(_value(result))
        elif result is not target:
            target[...] = _value(result)
        # Traced code cannot return a variable. A read that nothing uses is dropped from it.
        return _value(result) if self.call.is_tracing() else target
