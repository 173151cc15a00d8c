"""Kernels for the image ops, each with a switch for a mistake that real ones have made."""

from functools import partial
from types import SimpleNamespace

import numpy as np


def _wide(x):
    return x.astype(np.promote_types(x.dtype, np.float32))


def _places(n, m, align_corners, fault):
    i = np.arange(m)
    if align_corners and fault != "corners_ignored":
        return i * (n - 1) / max(m - 1, 1)
    if fault == "no_half_pixel":
        return i * n / m
    places = (i + 0.5) * n / m - 0.5
    return places if fault == "edge_extrapolated" else np.maximum(places, 0)


@np.errstate(all="ignore")
def resize(x, size, method="linear", align_corners=False, *, fault):
    y = x if method == "nearest" else _wide(x)
    for m in np.broadcast_to(size, x.ndim - 2):
        y, n = np.moveaxis(y, 2, -1), y.shape[2]
        if method == "nearest":
            half = m // 2 if fault == "nearest_rounds" else 0
            y = y[..., np.minimum((np.arange(m) * n + half) // m, n - 1)]
        else:
            places = _places(n, m, align_corners, fault)
            before = places.astype(int)
            weight = (places - before).astype(y.dtype)
            y = y[..., before] * (1 - weight) + y[..., np.minimum(before + 1, n - 1)] * weight
    return y.astype(x.dtype)


@np.errstate(all="ignore")
def batch_norm(x, scale, bias, mean, variance, epsilon=1e-5, *, fault):
    last, scale, bias, mean, variance = map(
        _wide, (np.moveaxis(x, 1, -1), scale, bias, mean, variance)
    )
    root = np.sqrt(variance) + epsilon if fault else np.sqrt(variance + epsilon)
    return np.moveaxis((last - mean) / root * scale + bias, -1, 1).astype(x.dtype)


@np.errstate(all="ignore")
def group_norm(x, scale, bias, groups, epsilon=1e-5, *, fault):
    y, channels = _wide(x), np.arange(x.shape[1])
    for group in range(groups if x.size else 0):
        owners = channels % groups if fault == "interleaved" else channels * groups // len(channels)
        part, axes = y[:, owners == group], tuple(range(1, x.ndim))
        correction = int(fault == "unbiased" and part[0].size > 1)
        variance = part.var(axes, ddof=correction, keepdims=True)
        y[:, owners == group] = (part - part.mean(axes, keepdims=True)) / np.sqrt(
            variance + epsilon
        )
    return np.moveaxis(np.moveaxis(y, 1, -1) * _wide(scale) + _wide(bias), -1, 1).astype(x.dtype)


FAULTS = {
    "corners_ignored": resize,
    "no_half_pixel": resize,
    "edge_extrapolated": resize,
    "nearest_rounds": resize,
    "epsilon_outside_root": batch_norm,
    "unbiased": group_norm,
    "interleaved": group_norm,
}
wrong = SimpleNamespace(**{name: partial(f, fault=name) for name, f in FAULTS.items()})
right = SimpleNamespace(**{name: partial(f, fault=None) for name, f in FAULTS.items()})
