"""The standard's dtypes and constants, and its functions of dtypes."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

from opspec._base.dtypes import TABLE
from opspec.runtimes.tensorflow._array_api.array import Array, cast, result_type

__all__ = [
    *("astype", "can_cast", "finfo", "iinfo", "isdtype", "result_type"),
    *("e", "inf", "nan", "newaxis", "pi", *TABLE),
]

e, inf, nan, newaxis, pi = math.e, math.inf, math.nan, None, math.pi
globals().update({name: tf.as_dtype(name) for name in TABLE})

_KINDS = {
    "bool": ("bool",),
    "signed integer": ("signed",),
    "unsigned integer": ("unsigned",),
    "integral": ("signed", "unsigned"),
    "real floating": ("floating",),
    "complex floating": ("complex",),
    "numeric": ("signed", "unsigned", "floating", "complex"),
}


def astype(x: Array, dtype: Any, /, *, copy: bool = True, device: object = None) -> Array:
    return Array(cast(x, tf.as_dtype(dtype)))


def can_cast(source: Any, to: Any, /) -> bool:
    return result_type(source, to) == to


def finfo(dtype: Any, /) -> Any:
    real = result_type(dtype).real_dtype
    facts = ml_dtypes.finfo(real.as_numpy_dtype)
    limits = {
        name: float(getattr(facts, name)) for name in ("eps", "max", "min", "smallest_normal")
    }
    return SimpleNamespace(bits=facts.bits, dtype=real, **limits)


def iinfo(dtype: Any, /) -> Any:
    own = result_type(dtype)
    facts = np.iinfo(own.as_numpy_dtype)
    return SimpleNamespace(bits=facts.bits, dtype=own, max=facts.max, min=facts.min)


def isdtype(dtype: Any, kind: Any) -> bool:
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    return TABLE[dtype.name].kind in _KINDS[kind] if isinstance(kind, str) else dtype == kind
