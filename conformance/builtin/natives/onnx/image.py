"""ONNX's nodes for resizing and normalizing images."""

from __future__ import annotations

import numpy as np
import scipy.ndimage

from opspec.conformance.natives import differs, native, only_if
from opspec.conformance.onnx.graph import Value, element_type, fits_attribute, op
from opspec.conformance.tensors import Array


def _is_beside_nonfinite_plane(x: Array, method: str, expected: Array) -> Array | bool:
    if method != "linear":
        return False
    planes = ~np.isfinite(x).all(tuple(range(2, x.ndim)), keepdims=True)
    around = np.ones((3, 3, *planes.shape[2:]), bool)
    around[1, 1] = False
    return np.asarray(scipy.ndimage.binary_dilation(planes, around) & np.isfinite(expected))


@native("resize", "Resize")
@differs(
    "ONNX interpolates along every axis, so a NaN or an infinity may reach the next channel or image.",
    _is_beside_nonfinite_plane,
)
@differs(
    "With aligned corners ONNX divides by the size less one, which leaves a size of 1 open.",
    lambda size, align_corners: align_corners and 1 in size,
)
def resize(x: Value, size: int | tuple[int, ...], method: str, align_corners: bool) -> Value:
    """It takes the whole shape. Its default is `nearest`, which by default rounds from half-pixel centres."""
    only_if(x.size > 0)  # ONNX's scale is the ratio of two lengths, on every axis.
    shape = [*x.shape[:2], *([size] * (x.ndim - 2) if isinstance(size, int) else size)]
    places = "align_corners" if align_corners else "half_pixel"
    return op.Resize(
        x,
        None,
        None,
        shape,
        mode=method,
        coordinate_transformation_mode=places if method == "linear" else "asymmetric",
        nearest_mode="floor" if method == "nearest" else None,
    )


@native("batch_norm", "BatchNormalization")
def batch_norm(
    x: Value, scale: Value, bias: Value, mean: Value, variance: Value, epsilon: float
) -> Value:
    only_if(fits_attribute(epsilon, x.dtype))
    return op.BatchNormalization(x, scale, bias, mean, variance, epsilon=float(epsilon))


@native("group_norm", "GroupNormalization")
def group_norm(x: Value, scale: Value, bias: Value, groups: int, epsilon: float) -> Value:
    """Before opset 21, the scale and the bias have an element for each group.
    By default it normalizes in float32, even float64.
    """
    only_if(fits_attribute(epsilon, x.dtype))
    stash = element_type("float64") if x.dtype == "float64" else None
    return op.GroupNormalization(
        x, scale, bias, num_groups=groups, epsilon=float(epsilon), stash_type=stash, opset=21
    )
