"""Recorders for the ops that compare values."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from opspec.conformance.builtin.recorders._natives import recorder_of
from opspec.conformance.builtin.recorders._onnx import onnx_version, run_onnx
from opspec.conformance.builtin.recorders._tensorflow import source
from opspec.conformance.case import Case
from opspec.conformance.recording import Bench, Recording, Source
from opspec.conformance.tensors import Array, arrays_in, dtype_of, exact, float_limits, is_inexact

_NAN, _INF, _TINY = np.nan, np.inf, 1e-45
_NAN_IS_ORDERED = "NaN sorts above infinity."
_SUBNORMAL = "A subnormal differs from 0."


def _floats(*values: ArrayLike) -> Array:
    return np.array(values, np.float32)


def _ordinary(case: Case) -> bool:
    """Without NaN and subnormals, which TensorFlow does not order."""
    return all(
        (
            (exact(a) == 0) | (abs(exact(a)) >= float(float_limits(dtype_of(a)).smallest_normal))
        ).all()
        for a in arrays_in(case.arguments)
        if is_inexact(dtype_of(a))
    )


def _runs_on_onnx(case: Case) -> bool:
    common = {"float32", "float64", "int64"}
    return _ordinary(case) and "empty" not in case.kinds and not case.dtypes.isdisjoint(common)


def _padded(y: ArrayLike, idx: ArrayLike) -> tuple[Array, Array, Array]:
    y, idx = np.asarray(y), np.asarray(idx, np.int32)
    return np.append(y, np.zeros(len(idx) - len(y), y.dtype)), idx, np.array(len(y), np.int32)


def _onnx_unique(x: Array) -> tuple[Array, ...]:
    y, _, idx = run_onnx("Unique", {"x": x}, 3, sorted=0)
    return _padded(y, idx)


def unique(bench: Bench) -> Iterator[Recording]:
    native = source("tf.unique", lambda x: _padded(*tf.unique(x)))
    yield from bench.sample("sampled", native, 24, _ordinary)
    yield from bench.sample("onnx", Source("Unique", onnx_version, _onnx_unique), 4, _runs_on_onnx)
    calls = {
        "each NaN is its own value": _floats(_NAN, 2, _NAN, 2),
        "infinities are equal, and are not NaN": _floats(_INF, -_NAN, -_INF, _INF, _NAN),
        "the first zero keeps its sign": _floats(-0.0, 1, 0.0),
        "the last distinct value": np.array([8, 2, 5, 8, 8], np.int32),
        "zero is a value": np.array([3, 0, 3, 0], np.int8),
        "equal in the low 32 bits": np.array([1, 2**32 + 1, 1, -(2**63), 2**63 - 1], np.int64),
        "a bit too wide to pack with a position": np.array([0, 2**62, 0], np.int64),
        "past int64": np.array([2**64 - 1, 2**63, 2**64 - 1, 0], np.uint64),
        "no values": _floats(),
        "a scalar": np.array(1, np.int32),
        "a matrix": np.zeros((2, 2), np.int32),
        "complex values": np.array([1j], np.complex64),
    }
    yield from (Recording(name, native, {"x": x}) for name, x in calls.items())
    yield Recording("subnormals", native, {"x": _floats(0, _TINY, -_TINY, _TINY)}, _SUBNORMAL)


def _onnx_top_k(input: Array, k: int = 1) -> tuple[Array, ...]:
    values, indices = run_onnx("TopK", {"x": input, "k": np.array([k], np.int64)}, 2)
    return values, indices.astype(np.int32)


def top_k(bench: Bench) -> Iterator[Recording]:
    native = source("tf.math.top_k", tf.math.top_k)
    with_gradient = source("tf.math.top_k", tf.math.top_k, ("input",))
    yield from bench.sample("sampled", native, 24, _ordinary)
    yield from bench.sample("onnx", Source("TopK", onnx_version, _onnx_top_k), 4, _runs_on_onnx)
    for name, outside, input, k, departs in (
        ("signed zeros tie", native, _floats(-0.0, 0.0, -1), 1, None),
        ("the ends of int64", native, np.array([-(2**63), 2**63 - 1, 2**63 - 2, 0]), 4, None),
        ("the ends of int32", native, np.array([-(2**31), 1 - 2**31, 2**31 - 1], "i4"), 3, None),
        ("past int32", native, np.array([1, 2**32 - 1, 2**31], np.uint32), 2, None),
        ("k is 0", native, _floats(1, 2), 0, None),
        ("k is too high", native, _floats(1, 2), 3, None),
        ("k is negative", native, _floats(1, 2), -1, None),
        ("a scalar", native, np.array(1, np.float32), 1, None),
        ("gradient", with_gradient, _floats([1, 5, 3], [6, 2, 4]), 2, None),
        ("a tie's gradient goes to the lower index", with_gradient, _floats(2, 7, 2, 2), 2, None),
        ("NaN", native, _floats(1, 2, _NAN, 9, 5), 5, _NAN_IS_ORDERED),
        ("NaN of either sign", native, _floats(_INF, -_NAN, 1, _NAN), 3, _NAN_IS_ORDERED),
        ("subnormals", native, _floats(-_TINY, 0, _TINY), 3, _SUBNORMAL),
    ):
        yield Recording(name, outside, {"input": input, "k": k}, departs)


def searchsorted(bench: Bench) -> Iterator[Recording]:
    native = source("tf.searchsorted", tf.searchsorted)
    yield from bench.sample(
        "sampled", native, 24, lambda case: _ordinary(case) and "empty" not in case.kinds
    )
    wide, boxes = np.array([2**53, 2**53 + 1, 2**63 - 1]), np.zeros((2, 1, 2), np.int32)
    for name, sequence, values, side, departs in (
        ("before its equals", _floats(1, 3, 3, 8), _floats(3, 8, 1), "left", None),
        ("after its equals", _floats(1, 3, 3, 8), _floats(3, 8, 1), "right", None),
        ("signed zeros are equal", _floats(0.0, -0.0, 0.0), _floats(-0.0, 0.0), "right", None),
        ("infinities", _floats(-_INF, 0, _INF), _floats(_INF, -_INF), "left", None),
        ("past the integers of float64", wide, wide, "left", None),
        ("unknown side", _floats(1), _floats(1), "middle", None),
        ("two dtypes", _floats(1), np.array([1.0]), "left", None),
        ("two batch sizes", _floats([1], [2]), _floats([1]), "left", None),
        ("NaN in the sequence", _floats(1, 3, _NAN, _NAN), _floats(2, 4), "right", _NAN_IS_ORDERED),
        ("NaN as a value", _floats(1, _INF, -_NAN), _floats(_NAN, -_NAN), "left", _NAN_IS_ORDERED),
        ("subnormals", _floats(-_TINY, 0, _TINY), _floats(0, _TINY), "left", _SUBNORMAL),
        (
            "batches of equal size",
            boxes,
            boxes.reshape(1, 2, 2),
            "left",
            "Batch shapes must match.",
        ),
    ):
        arguments = {"sorted_sequence": sequence, "values": values, "side": side}
        yield Recording(name, native, arguments, departs)


sort, argsort = map(recorder_of, ("sort", "argsort"))
