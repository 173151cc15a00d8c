"""Rules on the tensors and open dimensions of a TensorFlow graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.common.aliases import RuleValue
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.tensorflow._private import under_xla

# Finding the first bad one of so many elements takes longer than a branch around the search.
_MANY = 1000


def _position(values: Tensor, axis: int) -> Tensor:
    axis %= values.shape.rank
    along = tf.range(tf.shape(values, tf.int64)[axis])
    return tf.broadcast_to(
        tf.reshape(along, [-1] + [1] * (values.shape.rank - 1 - axis)), tf.shape(values)
    )


def _widen(values: Tensor) -> Tensor:
    if values.dtype == tf.uint64:
        values = tf.minimum(values, tf.constant(2**63 - 1, tf.uint64))
    return values if values.dtype.is_floating else tf.cast(values, tf.int64)


def _sort(values: Tensor) -> Tensor:
    """Sort along the last axis with NaN last, which TensorFlow leaves anywhere."""
    if not values.dtype.is_floating:
        return tf.sort(values)
    is_nan = tf.math.is_nan(values := tf.cast(values, tf.float64))
    last = tf.sort(tf.cast(is_nan, tf.int32)) > 0
    ordered = tf.sort(tf.where(is_nan, tf.constant(np.inf, tf.float64), values))
    return tf.where(last, tf.constant(np.nan, tf.float64), ordered)


_STRUCTURAL: dict[str, Callable[..., Tensor]] = {
    "sort": _sort,
    "position": _position,
    "subscript": lambda x, key: x[key],
    "widen": _widen,
}
_ELEMENTWISE: dict[str, Callable[..., Tensor]] = {
    **{
        name: getattr(tf.math, name)
        for name in ("add", "subtract", "multiply", "negative", "abs", "minimum", "maximum")
    },
    **{
        name: getattr(tf.math, name)
        for name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
    },
    **{name: getattr(tf.math, name) for name in ("logical_and", "logical_or", "logical_xor")},
    "true_divide": tf.math.truediv,
    "floor_divide": tf.math.floordiv,
    "mod": tf.math.floormod,
    "isfinite": lambda x: tf.math.is_finite(tf.cast(x, tf.float64)),
    "sum": tf.reduce_sum,
    "all": tf.reduce_all,
    "any": tf.reduce_any,
    "stack": lambda *scalars: tf.stack(scalars),
}


def _one_dtype(operands: Sequence[RuleValue], function: str) -> list[Tensor]:
    """TensorFlow promotes nothing, so operands are brought to one dtype here."""
    tensors: list[Tensor] = [
        o.tensor if isinstance(o, Deferred) else o if isinstance(o, int | float) else tf.constant(o)
        for o in operands
    ]
    dtypes = {t.dtype for t in tensors if tf.is_tensor(t)}
    keeps_bool = function.startswith("logical") or function in (
        "all",
        "any",
        "equal",
        "not_equal",
        "where",
    )
    if (
        keeps_bool
        and dtypes <= {tf.bool}
        and all(tf.is_tensor(t) or isinstance(t, bool) for t in tensors)
    ):
        dtype = tf.bool
    elif any(isinstance(t, float) for t in tensors) or any(d.is_floating for d in dtypes):
        dtype = tf.float64
    elif len(dtypes) == 1 and tf.bool not in dtypes:
        (dtype,) = dtypes
    else:
        dtype = tf.int64

    def converted(tensor: Tensor) -> Tensor:
        if not tf.is_tensor(tensor):
            return tf.constant(np.array(tensor, dtype.as_numpy_dtype))
        return _widen(tensor) if dtype == tf.int64 else tf.cast(tensor, dtype)

    return [converted(tensor) for tensor in tensors]


class Symbolic(Deferred):
    @property
    def dtype(self) -> str:
        return str(self.tensor.dtype.name)

    def apply(self, function: str, *operands: RuleValue) -> Deferred:
        if function in _STRUCTURAL:
            return Symbolic(_STRUCTURAL[function](self.tensor, *operands[1:]))
        if function == "where":
            return Symbolic(
                tf.where(*_one_dtype(operands[:1], function), *_one_dtype(operands[1:], function))
            )
        return Symbolic(_ELEMENTWISE[function](*_one_dtype(operands, function)))


def assertion(
    ok: Tensor, text: Callable[..., str], fields: Sequence[RuleValue]
) -> tf.Operation | Tensor:
    """An op that fails where `ok` is false. `text(*fields, at=...)` gives its message."""
    if under_xla() or (ok.shape.is_fully_defined() and ok.shape.num_elements() < _MANY):
        return _assert(ok, text, fields)

    def fail() -> tf.Operation | Tensor:
        with tf.control_dependencies([_assert(ok, text, fields)]):
            return tf.identity(False)

    return tf.cond(tf.reduce_all(ok), lambda: tf.constant(True), fail)


def _assert(
    ok: Tensor, text: Callable[..., str], fields: Sequence[RuleValue]
) -> tf.Operation | Tensor:
    data = []

    def hole(tensor: Tensor) -> str:
        data.append(tensor)
        return f"\0{len(data) - 1}\0"

    # One more element, so that an empty mask has a first false place too.
    first = tf.argmin(tf.concat([tf.reshape(ok, [-1]), [False]], 0), output_type=tf.int32)

    def show(field: RuleValue) -> object:
        if isinstance(field, tuple):
            return f"({', '.join(str(show(item)) for item in field)})"
        if not isinstance(field, Symbolic):
            return field
        tensor = field.tensor
        if tensor.shape.rank and tensor.shape.rank == ok.shape.rank:
            flat = tf.concat([tf.reshape(tensor, [-1]), tf.zeros([1], tensor.dtype)], 0)
            same = tf.size(tensor) == tf.size(ok)
            tensor = (
                tf.gather(flat, tf.where(same, first, 0))
                if tensor.shape.is_compatible_with(ok.shape)
                else tensor
            )
        return hole(tensor)

    at = ""
    if ok.shape.rank:
        sizes = tf.maximum(tf.shape(ok), 1)
        at = hole(first // tf.math.cumprod(sizes, exclusive=True, reverse=True) % sizes)
    pieces = text(*map(show, fields), at=at).split("\0")
    return tf.raw_ops.Assert(
        condition=tf.reduce_all(ok),
        data=[data[int(piece)] if n % 2 else piece for n, piece in enumerate(pieces) if piece],
        summarize=16,
    )
