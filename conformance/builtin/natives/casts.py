"""Where a native cast may differ from `astype`."""

from __future__ import annotations

import numpy as np

from opspec.conformance.tensors import Array, cast, float_limits

ONE_ROUNDING = "A cast to bfloat16 or float8 may round once, and not by way of float32."


def is_tipped_to_nearest(x: Array, dtype: str) -> Array | bool:
    """Return where float32 turns a number into a tie of the narrow dtype."""
    if not dtype.startswith(("bfloat16", "float8")) or x.dtype.kind == "c":
        return False
    single = cast(x, "float32")
    below, above = (cast(np.nextafter(single, np.float32(end)), dtype) for end in (-np.inf, np.inf))
    return np.asarray((cast(single, "float64") != cast(x, "float64")) & (below < above))


def is_rounded_twice_to_half(x: Array, dtype: str) -> Array | bool:
    if (x.dtype.name, dtype) != ("float64", "float16"):
        return False
    return np.asarray(cast(cast(x, "float32"), dtype) != cast(x, dtype))


def overflows_float8(x: Array, dtype: str) -> Array | bool:
    if not dtype.startswith("float8"):
        return False
    return np.asarray(np.abs(cast(x, "float64")) > float(float_limits(dtype).max))


def is_imaginary(x: Array, dtype: str) -> Array | bool:
    return dtype == "bool" and x.dtype.kind == "c" and np.asarray((x.real == 0) & (x.imag != 0))
