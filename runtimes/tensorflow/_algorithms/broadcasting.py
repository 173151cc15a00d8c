"""What an elementwise op needs in order to broadcast at any rank, and to have a written gradient."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import tensorflow as tf
from tensorflow import Tensor

# TensorFlow joins neighbouring axes that broadcast alike, and has kernels for this many.
_MOST_AXES = 5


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


def within_rank_limit(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Return operands that TensorFlow can broadcast. It may take doing so here, an axis at a time."""
    if max(each.shape.rank or 0 for each in tensors) <= _MOST_AXES:
        return tensors
    axes = _aligned_sizes([each for each in tensors if each.shape.rank])
    patterns = (object() if None in sizes else [n == 1 for n in sizes] for sizes in axes)
    if len(list(itertools.groupby(patterns))) <= _MOST_AXES:
        return tensors
    shape = tf.shape(tensors[0])
    for each in tensors[1:]:
        shape = tf.broadcast_dynamic_shape(shape, tf.shape(each))
    return [_expanded(each, shape, len(axes)) if each.shape.rank else each for each in tensors]


def _expanded(tensor: Tensor, shape: Tensor, rank: int) -> Tensor:
    own = tf.pad(tf.shape(tensor), [[rank - tensor.shape.rank, 0]], constant_values=1)
    for axis in range(rank):
        before, after = tf.reduce_prod(shape[:axis]), tf.reduce_prod(own[axis + 1 :])
        rows = tf.reshape(tensor, [before, own[axis], after])
        tensor = tf.broadcast_to(rows, [before, shape[axis], after])
    return tf.reshape(tensor, [shape[axis] for axis in range(rank)])


def summed_to(gradient: Tensor, operand: Tensor) -> Tensor:
    """Return the gradient of an operand from that of its broadcast."""
    if operand.shape.is_fully_defined() and operand.shape == gradient.shape:
        return gradient
    shape = tf.shape(operand)
    axes = tf.raw_ops.BroadcastGradientArgs(s0=shape, s1=tf.shape(gradient)).r0
    return tf.reshape(tf.reduce_sum(gradient, axes), shape)
