"""Calls prelu.c. The binding has checked the arrays, and made them contiguous and aligned."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np

_LIBRARY = ctypes.CDLL(str(Path(__file__).parents[2] / "libprelu.so"))


def _call(name: str, rows: int, channels: int, *arrays: Any) -> None:
    function = getattr(_LIBRARY, f"{name}_{arrays[0].dtype}")
    function(ctypes.c_size_t(rows), ctypes.c_size_t(channels), *(each.ctypes for each in arrays))


def prelu(x: Any, slope: Any, rows: int, channels: int) -> Any:
    y = np.empty_like(x)
    _call("prelu", rows, channels, x, slope, y)
    return y


def prelu_backward(cotangent: Any, x: Any, slope: Any, rows: int, channels: int) -> Any:
    by_x, by_slope = np.empty_like(x), np.empty_like(slope)
    _call("prelu_backward", rows, channels, cotangent, x, slope, by_x, by_slope)
    return by_x, by_slope
