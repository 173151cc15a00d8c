"""What an elementwise op needs in order to broadcast at any rank, and to have a written gradient."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow import Tensor

# TensorFlow joins neighbouring axes that broadcast alike, and has kernels for this many. `tf.where` joins none.
_MOST_JOINED_AXES, _MOST_AXES = 5, 8


def _aligned_sizes(tensors: Sequence[Tensor]) -> list[tuple[int | None, ...]]:
    """Return the tensors' sizes along each axis of their result, from the last."""
    return list(itertools.zip_longest(*(list(t.shape)[::-1] for t in tensors), fillvalue=1))


def may_be_repeated(tensor: Tensor, operands: Sequence[Tensor]) -> bool:
    """Say whether broadcasting with the others among `operands` may repeat a tensor's elements."""
    others = [each for each in operands if each is not tensor]
    return any(
        own in (1, None) and any(size != 1 for size in theirs)
        for own, *theirs in _aligned_sizes([tensor, *others])
    )


def _has_kernel(tensors: Sequence[Tensor]) -> bool:
    rank = max(each.shape.rank or 0 for each in tensors)
    if rank <= _MOST_JOINED_AXES:
        return True
    axes = _aligned_sizes([each for each in tensors if each.shape.rank])
    patterns = (object() if None in sizes else [n == 1 for n in sizes] for sizes in axes)
    return rank <= _MOST_AXES and len(list(itertools.groupby(patterns))) <= _MOST_JOINED_AXES


def at_any_rank(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Apply an elementwise function. Operands that TensorFlow cannot broadcast become vectors."""
    if _has_kernel(tensors):
        return function(*tensors)
    known = functools.reduce(tf.broadcast_static_shape, (each.shape for each in tensors))
    shape = functools.reduce(tf.broadcast_dynamic_shape, map(tf.shape, tensors))
    flat = function(*(_flat(each, shape, known.rank) for each in tensors))
    return tf.reshape(flat, [shape[axis] if n is None else n for axis, n in enumerate(known)])


def _flat(tensor: Tensor, shape: Tensor, rank: int) -> Tensor:
    """Broadcast one axis at a time."""
    own = tf.pad(tf.shape(tensor), [[rank - tensor.shape.rank, 0]], constant_values=1)
    for axis in range(rank):
        before, after = tf.reduce_prod(shape[:axis]), tf.reduce_prod(own[axis + 1 :])
        rows = tf.reshape(tensor, [before, own[axis], after])
        tensor = tf.broadcast_to(rows, [before, shape[axis], after])
    return tf.reshape(tensor, [-1])


def summed_to(gradient: Tensor, operand: Tensor) -> Tensor:
    """Return the gradient of an operand from that of its broadcast."""
    if operand.shape.is_fully_defined() and operand.shape == gradient.shape:
        return gradient
    shape = tf.shape(operand)
    axes = tf.raw_ops.BroadcastGradientArgs(s0=shape, s1=tf.shape(gradient)).r0
    return tf.reshape(tf.reduce_sum(gradient, axes), shape)
