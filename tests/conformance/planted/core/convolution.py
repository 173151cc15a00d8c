"""Realistic faults in convolution and pooling. `FAULTS` gives each one's op."""

import numpy as np

import opspec.numpy as ops


def _each(value, x):
    return [value] * (x.ndim - 2) if isinstance(value, int) else list(value)


def _pairs(padding, x):
    return [(p, p) if isinstance(p, int) else p for p in _each(padding, x)]


def _mirrored(x):
    return np.flip(x, range(2, x.ndim))


def padding_off_by_one_at_stride_2(
    x, filters, bias=None, strides=1, padding=0, dilations=1, groups=1
):
    if padding != "same":
        axes = zip(_pairs(padding, x), _each(strides, x), strict=True)
        padding = [(a - 1, b + 1) if a and s == 2 else (a, b) for (a, b), s in axes]
    return ops.conv(x, filters, bias, strides, padding, dilations, groups)


def same_puts_the_extra_before(x, filters, bias=None, strides=1, padding=0, dilations=1, groups=1):
    if padding != "same":
        return ops.conv(x, filters, bias, strides, padding, dilations, groups)
    y = ops.conv(_mirrored(x), _mirrored(filters), bias, strides, padding, dilations, groups)
    return _mirrored(y).copy()


def filter_is_flipped(x, filters, bias=None, strides=1, padding=0, dilations=1, groups=1):
    return ops.conv(x, _mirrored(filters), bias, strides, padding, dilations, groups)


def groups_are_interleaved(x, filters, bias=None, strides=1, padding=0, dilations=1, groups=1):
    order = np.argsort(np.arange(x.shape[1]) % groups, kind="stable")
    return ops.conv(x[:, order], filters, bias, strides, padding, dilations, groups)


def dilation_fills_the_filter_with_zeros(
    x, filters, bias=None, strides=1, padding=0, dilations=1, groups=1
):
    """So an infinity reaches windows that do not read it."""
    steps = _each(dilations, x)
    spans = [(k - 1) * d + 1 for k, d in zip(filters.shape[2:], steps, strict=True)]
    spread = np.zeros((*filters.shape[:2], *spans), filters.dtype)
    spread[..., *(slice(0, None, d) for d in steps)] = filters
    return ops.conv(x, spread, bias, strides, padding, 1, groups)


def output_padding_goes_before(
    x, filters, bias=None, strides=1, padding=0, output_padding=0, dilations=1, groups=1
):
    swapped = [pair[::-1] for pair in _pairs(padding, x)]
    y = ops.conv_transpose(
        _mirrored(x), _mirrored(filters), bias, strides, swapped, output_padding, dilations, groups
    )
    return _mirrored(y).copy()


def max_pool_pads_with_zeros(x, window, strides=None, padding=0, ceil_mode=False):
    if padding != "same" and not ceil_mode:
        x, padding = np.pad(x, [(0, 0), (0, 0), *_pairs(padding, x)]), 0
    return ops.max_pool(x, window, strides, padding, ceil_mode)


def max_pool_starts_from_the_lowest_finite(x, window, strides=None, padding=0, ceil_mode=False):
    y = ops.max_pool(x, window, strides, padding, ceil_mode)
    return np.maximum(y, np.finfo(np.float32).min) if y.dtype == np.float32 else y


def ceil_mode_keeps_a_window_in_the_padding(
    x, window, strides=None, padding=0, ceil_mode=False, count_padding=False
):
    """That gives one window too many."""
    y = ops.avg_pool(x, window, strides, padding, ceil_mode, count_padding)
    if padding == "same" or not ceil_mode:
        return y
    steps = _each(strides or window, x)
    axes = zip(x.shape[2:], _pairs(padding, x), _each(window, x), steps, strict=True)
    counts = [-(-(n + sum(pair) - k) // s) + 1 for n, pair, k, s in axes]
    return np.pad(y, [(0, 0), (0, 0), *((0, n) for n in np.subtract(counts, y.shape[2:]))])


def last_window_counts_past_the_padding(
    x, window, strides=None, padding=0, ceil_mode=False, count_padding=False
):
    """It divides by the whole window."""
    y = ops.avg_pool(x, window, strides, padding, ceil_mode, count_padding)
    if padding == "same" or not (ceil_mode and count_padding):
        return y
    steps = _each(strides or window, x)
    axes = zip(x.shape[2:], _pairs(padding, x), _each(window, x), steps, strict=True)
    for axis, (n, pair, k, s) in enumerate(axes, 2):
        last = np.moveaxis(y, axis, 0)[-1]
        last[...] = last * (min(n + sum(pair) - (y.shape[axis] - 1) * s, k) / k)
    return y


FAULTS = {
    padding_off_by_one_at_stride_2: "conv",
    same_puts_the_extra_before: "conv",
    filter_is_flipped: "conv",
    groups_are_interleaved: "conv",
    dilation_fills_the_filter_with_zeros: "conv",
    output_padding_goes_before: "conv_transpose",
    max_pool_pads_with_zeros: "max_pool",
    max_pool_starts_from_the_lowest_finite: "max_pool",
    ceil_mode_keeps_a_window_in_the_padding: "avg_pool",
    last_window_counts_past_the_padding: "avg_pool",
}
