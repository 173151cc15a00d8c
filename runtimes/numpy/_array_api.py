"""The namespace of portable kernels on NumPy: array-api-compat's, with the dtypes of ml_dtypes."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from array_api_compat.numpy import *  # noqa: F403

from opspec.runtimes.common.portable import Kernel, Signature

bfloat16 = ml_dtypes.bfloat16
float8_e4m3fn = ml_dtypes.float8_e4m3fn
float8_e5m2 = ml_dtypes.float8_e5m2


def finfo(dtype: Any, /) -> Any:
    return ml_dtypes.finfo(dtype.dtype if isinstance(dtype, np.ndarray | np.generic) else dtype)


def isdtype(dtype: Any, kind: Any) -> Any:
    if isinstance(kind, tuple):
        return True in (isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return np.dtype(dtype) == kind
    is_narrow_float = dtype in (bfloat16, float8_e4m3fn, float8_e5m2)
    return np.isdtype(np.float32 if is_narrow_float else dtype, kind)


def _quietly(kernel: Kernel, _: Signature) -> Kernel:
    """NaN and the infinities are results like any other, as on the other backends."""
    return np.errstate(all="ignore")(kernel)
