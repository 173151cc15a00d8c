"""NumPy kernels for the transformer ops. Half precision is computed in float32, and rounded once."""

from __future__ import annotations

import itertools
from types import ModuleType

import numpy as np

from opspec._base.dtypes import accumulator
from opspec.runtimes.common import transformer as common
from opspec.runtimes.numpy._algorithms.attention import Scoring, attend, in_blocks
from opspec.runtimes.numpy._algorithms.rows import widened
from opspec.runtimes.numpy.support import Tensor

# NaN and the infinities are results like any other.
_quietly = np.errstate(all="ignore")


def _special() -> ModuleType:
    """Return `scipy.special`, which takes longer to import than all the rest of the backend."""
    import scipy.special

    return scipy.special


@_quietly
def softmax(x: Tensor, axis: int) -> Tensor:
    wide = widened(x)
    weights = wide - wide.max(axis, keepdims=True, initial=-np.inf)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis, keepdims=True)
    return weights.astype(x.dtype, copy=False)


def _for_loss(x: Tensor, loss_dtype: str) -> Tensor:
    return x.astype(common.loss_accumulator(x.dtype.name, loss_dtype), copy=False)


def _losses(logits: Tensor, labels: Tensor, ignore_index: int, smoothing: float) -> Tensor:
    counts = labels != ignore_index
    shifted = logits - logits.max(-1, keepdims=True)
    own = np.take_along_axis(shifted, np.where(counts, labels, 0).astype(np.intp)[..., None], -1)
    target = own[..., 0]
    if smoothing:
        target = common.smoothed(target, (shifted / shifted.shape[-1]).sum(-1), smoothing)
    return np.where(counts, np.log(np.exp(shifted, out=shifted).sum(-1)) - target, 0)


@_quietly
def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    ignore_index: int,
    loss_dtype: str,
    label_smoothing: float,
    **_: None,
) -> Tensor:
    loss = _losses(_for_loss(logits, loss_dtype), labels, ignore_index, label_smoothing)
    return loss.astype(loss_dtype, copy=False)


@_quietly
def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    ignore_index: int,
    loss_dtype: str,
    label_smoothing: float,
    **_: None,
) -> Tensor:
    loss, wide = np.empty(len(x), loss_dtype), _for_loss(weight, loss_dtype)
    size = common.token_block(*weight.shape)
    for block in (slice(start, start + size) for start in range(0, len(x), size)):
        logits = _for_loss(x[block], loss_dtype) @ wide.T
        loss[block] = _losses(logits, labels[block], ignore_index, label_smoothing)
    return loss


def _normalized(x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
    mean_square = np.vecdot(x, x)[..., None] / x.shape[-1]
    y = x * (1 / np.sqrt(mean_square + epsilon))
    y *= widened(scale)
    return y


@_quietly
def layer_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    wide = widened(x)
    y = _normalized(wide - wide.sum(-1, keepdims=True) / x.shape[-1], scale, epsilon)
    y += widened(bias)
    return y.astype(x.dtype, copy=False)


@_quietly
def rms_norm(x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
    return _normalized(widened(x), scale, epsilon).astype(x.dtype, copy=False)


@_quietly
def gelu(x: Tensor, approximate: bool) -> Tensor:
    wide = widened(x)
    if approximate:
        share = (1 + np.tanh(wide * (common.GELU_LINEAR + common.GELU_CUBIC * wide * wide))) / 2
    else:
        share = _special().ndtr(wide)
    return np.asarray(wide * share, x.dtype)


@_quietly
def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    wide = widened(gate)
    return np.asarray(wide / (1 + np.exp(-wide)) * widened(up), gate.dtype)


@_quietly
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    pairs, y = cos.shape[2], np.empty(x.shape, x.dtype)
    end = 2 * pairs
    first, second = np.s_[:end:2, 1:end:2] if interleaved else np.s_[:pairs, pairs:end]
    y[..., end:] = x[..., end:]
    a, b, cos, sin = map(widened, (x[..., first], x[..., second], cos[:, :, None], sin[:, :, None]))
    y[..., first], y[..., second] = a * cos - b * sin, b * cos + a * sin
    return y


@_quietly
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    window: int | None,
    scale: float | None,
    offset: Tensor | int | None,
    bias: Tensor | None,
    softcap: float | None,
    sinks: Tensor | None,
    lengths: Tensor | None,
    **_: None,
) -> Tensor:
    batch, scoring = len(query), Scoring(scale, softcap, sinks)
    output = np.empty((*query.shape[:3], value.shape[3]), query.dtype)
    offsets = offset.ravel().tolist() if isinstance(offset, np.ndarray) else [offset or 0]
    if bias is not None:
        bias = bias.reshape((1,) * (4 - bias.ndim) + bias.shape)
        bias = np.broadcast_to(bias, (batch, *bias.shape[1:]))
    ends = [key.shape[1]] * batch if lengths is None else lengths.tolist()
    # Neighbours with one offset and one length go together, so no key past a length is read.
    start, pairs = 0, zip(offsets * batch if len(offsets) == 1 else offsets, ends, strict=True)
    for (position, end), alike in itertools.groupby(pairs):
        own = slice(start, start := start + len(list(alike)))
        given = (None if x is None else x[own] for x in (mask, bias))
        band = common.Band.of(causal, window, position)
        in_blocks(output[own], query[own], key[own, :end], value[own, :end], band, scoring, *given)
    return output


@_quietly
def paged_attention(
    query: Tensor,
    key_pages: Tensor,
    value_pages: Tensor,
    page_table: Tensor,
    lengths: Tensor,
    scale: float | None,
    window: int | None,
    softcap: float | None,
    sinks: Tensor | None,
    **_: None,
) -> Tensor:
    output = np.empty((*query.shape[:2], value_pages.shape[3]), query.dtype)
    scoring = Scoring(scale, softcap, sinks)
    for number, length in enumerate(lengths.tolist()):
        first = 0 if window is None else max(length - 1 - window, 0)
        slots, rows = np.divmod(np.arange(first, length), key_pages.shape[1])
        places = page_table[number, slots], rows
        key, value = (widened(pages[places])[None] for pages in (key_pages, value_pages))
        output[number] = attend(widened(query[number])[None, None], key, value, scoring)[0, 0]
    return output


@_quietly
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return np.asarray(widened(a) @ widened(b), a.dtype)


def ragged_dot(lhs: Tensor, rhs: Tensor, group_sizes: Tensor, **_: None) -> Tensor:
    product, ends = np.empty((len(lhs), rhs.shape[2]), lhs.dtype), np.cumsum(group_sizes)
    for group in np.flatnonzero(group_sizes):
        rows = slice(ends[group] - group_sizes[group], ends[group])
        product[rows] = matmul(lhs[rows], rhs[group])
    return product


@_quietly
def quantize(x: Tensor, dtype: str, block: int) -> tuple[Tensor, Tensor]:
    most = common.largest(dtype)
    split = x.astype(np.float32, copy=False).reshape(*x.shape[:-1], x.shape[-1] // block, block)
    scales = np.abs(split).max(-1) / most
    values = (split / np.where(scales == 0, 1, scales)[..., None]).clip(-most, most)
    values = np.rint(values) if dtype == "int8" else values
    return values.astype(dtype).reshape(x.shape), scales


@_quietly
def dequantize(values: Tensor, scales: Tensor, dtype: str) -> Tensor:
    block = values.shape[-1] // max(scales.shape[-1], 1)
    split = values.astype(accumulator(dtype)).reshape(*scales.shape, block)
    return (split * scales[..., None]).astype(dtype, copy=False).reshape(values.shape)
