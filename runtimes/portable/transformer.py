"""Portable kernels for the transformer ops."""

from __future__ import annotations

from typing import Any

from opspec.runtimes.common.aliases import Tensor


def rms_norm(xp: Any, x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
    mean_square = xp.sum(x * x, axis=-1, keepdims=True) / x.shape[-1]
    return x * (1 / xp.sqrt(mean_square + epsilon)) * scale


def layer_norm(xp: Any, x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    centred = x - xp.sum(x, axis=-1, keepdims=True) / x.shape[-1]
    return rms_norm(xp, centred, scale, epsilon) + bias


def _turned(xp: Any, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    pairs, axis = cos.shape[2], 4 if interleaved else 3
    split = xp.reshape(x, (*x.shape[:3], *((pairs, 2) if interleaved else (2, pairs))))
    a, b = xp.unstack(split, axis=axis)
    cos, sin = cos[:, :, None], sin[:, :, None]
    return xp.reshape(xp.stack([a * cos - b * sin, b * cos + a * sin], axis=axis), x.shape)


def rope(xp: Any, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    end, dim = 2 * cos.shape[2], x.shape[3]
    if type(end) is type(dim) is int and end == dim:  # A symbolic size cannot be compared.
        return _turned(xp, x, cos, sin, interleaved)
    return xp.concat([_turned(xp, x[..., :end], cos, sin, interleaved), x[..., end:]], axis=3)
