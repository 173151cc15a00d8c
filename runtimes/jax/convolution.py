"""JAX kernels for convolution and pooling. Half precision is computed in float32, and rounded once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from opspec.runtimes.common import convolution as common
from opspec.runtimes.common.convolution import Axis, Pairs, Size, Sizes
from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.jax._algorithms.rows import accumulator
from opspec.runtimes.jax._private import extreme_size

_spatial_axes = functools.partial(
    common.spatial_axes, maximum=functools.partial(extreme_size, "max")
)


def _widened(x: Array) -> Array:
    return x.astype(accumulator(x.dtype))


def _group_by_group(convolve: Callable[..., Array], x: Array, filters: Array, groups: int) -> Array:
    """For float64 XLA joins the groups into one filter, whose zeros carry a NaN to other groups."""
    images = x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]).swapaxes(0, 1)
    parts = filters.reshape(groups, filters.shape[0] // groups, *filters.shape[1:])
    y: Array = lax.map(lambda pair: convolve(*pair), (images, parts)).swapaxes(0, 1)
    return y.reshape(x.shape[0], filters.shape[0], *y.shape[3:])


def _convolved(
    x: Array,
    filters: Array,
    bias: Array | None,
    windows: Sequence[Size],
    pairs: Sequence[tuple[Size, Size]],
    strides: Sizes,
    spread: Sizes,
    dilations: Sizes,
    groups: int,
) -> Array:
    wide = _widened(x)
    if 0 in x.shape or 0 in filters.shape:  # JAX divides by these sizes.
        y = jnp.zeros((x.shape[0], filters.shape[0], *windows), wide.dtype)
    else:
        if any(jax.export.is_symbolic_dim(width) for pair in pairs for width in pair):
            widths = [(*pair, step - 1) for pair, step in zip(pairs, spread, strict=True)]
            wide = lax.pad(wide, np.zeros((), wide.dtype), [(0, 0, 0), (0, 0, 0), *widths])
            pairs, spread = [(0, 0)] * len(pairs), (1,) * len(pairs)
        convolve = functools.partial(
            lax.conv_general_dilated,
            window_strides=strides,
            padding=pairs,
            lhs_dilation=spread,
            rhs_dilation=dilations,
            # By default a TPU multiplies float32 in bfloat16, and a GPU in TensorFloat-32.
            precision=lax.Precision.HIGHEST,
        )
        if groups > 1 and wide.dtype == np.float64:
            y = _group_by_group(convolve, wide, filters, groups)
        else:
            y = convolve(wide, _widened(filters), feature_group_count=groups)
    if bias is not None:
        y += lax.expand_dims(_widened(bias), (0, *range(2, x.ndim)))
    return y.astype(x.dtype)


@jitted("strides", "padding", "dilations", "groups")
def conv(
    x: Array,
    filters: Array,
    bias: Array | None,
    strides: Sizes,
    padding: Pairs | str,
    dilations: Sizes,
    groups: int,
) -> Array:
    axes = _spatial_axes(x.shape[2:], common.spans(filters.shape[2:], dilations), strides, padding)
    windows, pairs = [a.windows for a in axes], [(a.before, a.after) for a in axes]
    return _convolved(
        x, filters, bias, windows, pairs, strides, (1,) * len(axes), dilations, groups
    )


@jitted("strides", "padding", "output_padding", "dilations", "groups")
def conv_transpose(
    x: Array,
    filters: Array,
    bias: Array | None,
    strides: Sizes,
    padding: Pairs,
    output_padding: Sizes,
    dilations: Sizes,
    groups: int,
) -> Array:
    channels, group_features, *taps = filters.shape
    by_feature = filters.reshape(groups, channels // groups, group_features, *taps).swapaxes(1, 2)
    by_feature = by_feature.reshape(groups * group_features, channels // groups, *taps)
    borders = zip(common.spans(taps, dilations), padding, output_padding, strict=True)
    pairs = [(k - 1 - before, k - 1 - after + extra) for k, (before, after), extra in borders]
    uncut = common.uncut_sizes(x.shape[2:], taps, strides, dilations)
    grown = [part.stop - part.start for part in common.kept_slices(uncut, padding, output_padding)]
    flipped, ones = lax.rev(by_feature, range(2, x.ndim)), (1,) * len(taps)
    return _convolved(x, flipped, bias, grown, pairs, ones, strides, dilations, groups)


def _pooled(
    x: Array, axes: Sequence[Axis], combine: Callable[[Array, Array], Array], start: float
) -> Array:
    shape = (*x.shape[:2], *(axis.windows for axis in axes))
    # On a CPU, XLA may fill the padding of an axis of size 1 with its element. Each window holds only that.
    axes = [a._replace(span=1, stride=1, before=0, overhang=0) if a.size == 1 else a for a in axes]
    y = lax.reduce_window(
        x,
        np.array(start, x.dtype),
        combine,
        (1, 1, *(axis.span for axis in axes)),
        (1, 1, *(axis.stride for axis in axes)),
        ((0, 0), (0, 0), *((axis.before, axis.overhang) for axis in axes)),
    )
    return jnp.broadcast_to(y, shape) if any(axis.size == 1 for axis in axes) else y


@jitted("window", "strides", "padding", "ceil_mode")
def max_pool(
    x: Array, window: Sizes, strides: Sizes | None, padding: Pairs | str, ceil_mode: bool
) -> Array:
    axes = _spatial_axes(x.shape[2:], window, strides, padding, ceil_mode)
    if jnp.issubdtype(x.dtype, np.integer):
        return _pooled(x, axes, lax.max, np.iinfo(x.dtype).min)
    wide = _widened(x)  # Where windows overlap, the gradient is a sum.
    y, values = _pooled(wide, axes, lax.max, -np.inf), lax.stop_gradient(wide)
    # On a CPU, XLA's maximum over a large array may skip a NaN. A sum does not.
    lost = lax.cond(
        jnp.isnan(values.sum()),
        lambda: _pooled(jnp.where(jnp.isnan(values), values, 0), axes, lax.add, 0),
        lambda: jnp.zeros(y.shape, y.dtype),
    )
    result: Array = (y + lost).astype(x.dtype)
    return result


@jitted("window", "strides", "padding", "ceil_mode", "count_padding")
def avg_pool(
    x: Array,
    window: Sizes,
    strides: Sizes | None,
    padding: Pairs | str,
    ceil_mode: bool,
    count_padding: bool,
) -> Array:
    axes = _spatial_axes(x.shape[2:], window, strides, padding, ceil_mode)
    sums = _pooled(_widened(x), axes, lax.add, 0)
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        counts = common.divisors(
            axes, count_padding, functools.partial(lax.iota, np.int32), jnp.maximum
        )
        return (sums / counts.astype(sums.dtype)).astype(x.dtype)
