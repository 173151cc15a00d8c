"""Assigns an op's results to the caller's variables. In a graph, that waits for the op's checks."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from opspec.runtimes.common.in_place import Writes


class TensorFlowWrites(Writes):
    def obstacle(self, given: Any) -> str | None:
        if isinstance(given, tf.Tensor):
            return "it is a handle; pass the variable" if given.dtype == tf.resource else None
        if isinstance(given, tf.IndexedSlices):
            return "it is an IndexedSlices; pass a variable or a dense tensor"
        if not self.is_mutable(given):
            return super().obstacle(given)
        if tf.as_dtype(given.dtype) != self.call.unwrapped(given).dtype:
            return "it is cast as it is read; call the op outside Keras's autocast"
        return None

    def is_mutable(self, given: Any) -> bool:
        return hasattr(given, "assign")

    def overlap(self, target: Any, other: Any) -> bool:
        if target is other or not self.is_mutable(other):
            return target is other
        first, second = self.call.unwrapped(target), self.call.unwrapped(other)
        try:
            # What `assign` and `scatter_update` return is another object with the same handle.
            return first is second or first.handle is second.handle
        except (AttributeError, ValueError):  # A sharded or distributed variable has no one handle.
            return False

    def is_whole(self, target: Any, result: Any) -> bool:
        return self.overlap(target, result)

    def copy(self, tensor: Any) -> tf.Tensor:
        return tf.convert_to_tensor(tensor)

    def has_shape_of(self, result: Any, tensor: Any) -> bool:
        return bool(tensor.shape.is_compatible_with(result.shape))

    def store(self, target: Any, result: Any) -> Any:
        if not self.is_whole(target, result):
            target.assign(result)
        return result if self.call.is_tracing() else target
