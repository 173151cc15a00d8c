"""PyTorch kernels for the transformer ops."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from opspec.runtimes.common import transformer as common
from opspec.runtimes.torch._algorithms.attention import attend
from opspec.runtimes.torch._algorithms.attention_blocks import Inputs, Settings, weights
from opspec.runtimes.torch._algorithms.dtypes import accumulator, widened
from opspec.runtimes.torch._algorithms.linear_loss import linear_loss, losses_from
from opspec.runtimes.torch._algorithms.products import precise, rounded_if_cut
from opspec.runtimes.torch._algorithms.rows import along_rows, or_zero
from opspec.runtimes.torch._arrays import name_of
from opspec.runtimes.torch._binding.tracing import is_eager, is_recording, readable


def _or_nan(x: Tensor, valid: Tensor | None) -> Tensor:
    return x if valid is None else torch.where(along_rows(valid, x), x, math.nan)


def softmax(x: Tensor, axis: int) -> Tensor:
    return widened(x).softmax(axis).to(x.dtype)


def _targets(labels: Tensor, ignore_index: int, valid: Tensor | None) -> Tensor:
    """Return the labels as int64, with -1 for those that do not count."""
    targets = labels.long()
    if common.can_hold(name_of(labels.dtype), ignore_index):
        wrapped = ignore_index - 2**64 * (ignore_index >= 2**63)
        targets = torch.where(targets == wrapped, -1, targets)
    return targets if valid is None else torch.where(valid, targets, -1)


def _losses(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    logs = logits.log_softmax(-1) if is_eager(logits, targets) else None
    # From a row that does not count, the gradient could carry a NaN. Such a row is NaN throughout.
    if logs is None or logs[..., 0].isnan().any():
        logs = or_zero(logits, targets >= 0).log_softmax(-1)
    return losses_from(logs, targets, smoothing)


def _for_loss(x: Tensor, loss_dtype: str) -> Tensor:
    return x.double() if loss_dtype == "float64" else x


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    ignore_index: int,
    loss_dtype: str,
    label_smoothing: float,
    label_in_range: Tensor | None,
) -> Tensor:
    targets = _targets(labels, ignore_index, label_in_range)
    loss = _losses(widened(_for_loss(logits, loss_dtype)), targets, label_smoothing)
    return _or_nan(loss, label_in_range).to(getattr(torch, loss_dtype))


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    ignore_index: int,
    loss_dtype: str,
    label_smoothing: float,
    label_in_range: Tensor | None,
) -> Tensor:
    targets = _targets(labels, ignore_index, label_in_range)
    rows, matrix = (precise(_for_loss(each, loss_dtype)) for each in (x, weight))
    rows = or_zero(rows, targets >= 0)
    if is_eager(x, weight, labels) and len(x) <= common.token_block(*weight.shape):
        # One block need not be made twice.
        loss = _losses(rows @ matrix.T, targets, label_smoothing)
    else:
        loss = linear_loss(rows, matrix, targets, label_smoothing)
    return _or_nan(loss, label_in_range).to(getattr(torch, loss_dtype))


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    y = functional.layer_norm(widened(x), x.shape[-1:], widened(scale), widened(bias), epsilon)
    return y.to(x.dtype)


def gelu(x: Tensor, approximate: bool) -> Tensor:
    return functional.gelu(widened(x), approximate="tanh" if approximate else "none").to(x.dtype)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return (functional.silu(widened(gate)) * widened(up)).to(gate.dtype)


def _band(
    causal: bool, window: int | None, offset: Tensor | int | None, like: Tensor
) -> common.Band:
    """An offset that can be read at no cost becomes an int, with which blocks are skipped."""
    if isinstance(offset, torch.SymInt):
        offset = like.new_full((), offset, dtype=torch.int64)
    if not isinstance(offset, Tensor):
        return common.Band.of(causal, window, offset)
    if is_eager(offset) and len(known := set(offset.flatten().tolist())) == 1:
        return common.Band.of(causal, window, known.pop())
    return common.Band.of(causal, window, offset.long().reshape(-1, 1, 1, 1), "int64", torch.clamp)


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
    length_in_range: Tensor | None,
) -> Tensor:
    present = None
    if lengths is not None:
        present = torch.arange(key.shape[1], device=key.device) < lengths[:, None, None, None]
    given = Inputs(
        query.transpose(1, 2),
        key.transpose(1, 2),
        value.transpose(1, 2),
        bias=None if bias is None else bias[(None,) * (4 - bias.ndim)],
        sinks=None if sinks is None else sinks[:, None, None],
        mask=None if mask is None else mask[:, None],
        present=present,
    )
    settings = Settings(_band(causal, window, offset, query), scale, softcap)
    output = attend(given, settings, common.band_width(causal, window))
    return _or_nan(output.transpose(1, 2), length_in_range).contiguous()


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
    length_in_range: Tensor | None,
    page_in_range: Tensor | None,
) -> Tensor:
    (pages, page_size, kv_heads, _), slots = key_pages.shape, page_table.shape[1]
    ends, count, start = lengths.long()[:, None], slots, 0
    if window is not None:  # Only the slots that the window can touch are read.
        first = ends - (min(window, common.FAR) + 1)
        count = torch.sym_min(min(window, common.FAR) // page_size + 2, slots)
        start = (first // page_size).clamp(min=0).clamp(max=slots - count)
        page_table = page_table.gather(1, start + torch.arange(count, device=query.device))
    tokens = start * page_size + torch.arange(count * page_size, device=query.device)
    seen = tokens < ends if window is None else (tokens < ends) & (tokens >= first)
    key, value = (
        or_zero(precise(x.detach()[page_table.clamp(0, pages - 1)].flatten(1, 2)), seen).transpose(
            1, 2
        )
        for x in (key_pages, value_pages)
    )
    groups = kv_heads, query.shape[1] // kv_heads
    rows = precise(query.detach()).unflatten(1, groups)
    sinks = None if sinks is None else sinks.detach().to(rows.dtype).reshape(*groups, 1)
    settings = Settings(common.Band(None, None), scale, softcap)
    found = weights(Inputs(rows, key, value, sinks=sinks), settings, seen[:, None, None]).keys
    output = _or_nan((rounded_if_cut(found) @ value).flatten(1, 2), length_in_range)
    return _or_nan(output, None if page_in_range is None else page_in_range.all(1)).to(query.dtype)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return (precise(a) @ precise(b)).to(a.dtype)


def _in_tiles(lhs: Tensor, rhs: Tensor, sizes: Tensor) -> Tensor:
    """Fill each group up to whole tiles of the mean group's size, of which there are under two a group."""
    m, groups = lhs.shape[0], rhs.shape[0]
    tile = m // groups + 2  # For a size that may be 1, `torch.export` would ask whether it is.
    ends, tile_ends = sizes.cumsum(0), ((sizes + tile - 1) // tile).cumsum(0)

    def positions(length: int) -> Tensor:
        return torch.arange(length, device=lhs.device)

    shifts = functional.pad(tile_ends * tile - ends, (1, 0))  # How far each group's rows move.
    owners = (positions(2 * groups)[:, None] >= tile_ends[:-1]).sum(1)
    sources = positions(2 * groups * tile).view(2 * groups, tile) - shifts[owners][:, None]
    sources = torch.where(sources < ends[owners][:, None], sources, m)
    products = functional.pad(lhs, (0, 0, 0, 1))[sources] @ rhs[owners]
    return products.flatten(0, 1)[
        positions(m) + shifts[(positions(m)[:, None] >= ends[:-1]).sum(1)]
    ]


def ragged_dot(
    lhs: Tensor,
    rhs: Tensor,
    group_sizes: Tensor,
    size_in_range: Tensor | None,
    sizes_add_up: Tensor | None,
) -> Tensor:
    if not is_recording() and (known := readable(group_sizes)) is not None:
        pairs = zip(precise(lhs).split(known.tolist()), precise(rhs), strict=True)
        return torch.cat([rows @ matrix for rows, matrix in pairs]).to(lhs.dtype)
    valid = torch.ones((), dtype=torch.bool, device=lhs.device)
    for mask in (size_in_range, sizes_add_up):
        valid = valid if mask is None else valid & mask.all()
    # Bad sizes go through as if the first group had every row.
    as_one = functional.pad(group_sizes.new_full((1,), lhs.shape[0]), (0, rhs.shape[0] - 1))
    sizes = torch.where(valid, group_sizes, as_one).long()
    return _or_nan(_in_tiles(precise(lhs), precise(rhs), sizes), valid).to(lhs.dtype)


def quantize(x: Tensor, dtype: str, block: int) -> tuple[Tensor, Tensor]:
    most = common.largest(dtype)
    split = x.detach().float().unflatten(-1, (x.shape[-1] // block, block))
    scales = split.abs().amax(-1) / most
    values = (split / torch.where(scales == 0, 1, scales)[..., None]).clamp(-most, most)
    values = values.round() if dtype == "int8" else values
    return values.flatten(-2).to(getattr(torch, dtype)), scales


def dequantize(values: Tensor, scales: Tensor, dtype: str) -> Tensor:
    narrow, blocks = getattr(torch, dtype), scales.shape[-1]
    wide = values.detach().to(accumulator(narrow))
    split = wide.unflatten(-1, (blocks, values.shape[-1] // torch.sym_max(blocks, 1)))
    return (split * scales.to(wide.dtype)[..., None]).flatten(-2).to(narrow)
