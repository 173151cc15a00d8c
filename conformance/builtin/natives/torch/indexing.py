"""PyTorch's ops that gather, scatter, group and order, and a CTC loss."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from opspec.conformance.builtin.natives import differences
from opspec.conformance.natives import differs, native, only_if
from opspec.testing import implements

_ONE_MATRIX = ("shards == 1", "len(row) == 1")


def _is_usual(*tensors: Tensor) -> bool:
    """Say whether PyTorch has kernels for these dtypes. It has few for the wide unsigned ones."""
    return all(t.dtype not in (torch.uint16, torch.uint32, torch.uint64) for t in tensors)


@native("gather", "indexing")
@implements("gather", "torch", where="batch_dims == 0")
def gather(params: Tensor, indices: Tensor, axis: int | None = 0, batch_dims: int = 0) -> Tensor:
    """`torch.gather` is another op: it takes one element for each index, like `np.take_along_axis`.
    `torch.take` flattens `params`, and `torch.index_select` takes only a vector of indices.
    None of them has `batch_dims`.
    """
    only_if(not batch_dims and _is_usual(params))
    return params[(slice(None),) * ((axis or 0) % params.ndim) + (indices,)]


@native("gather_nd", "indexing by a tuple")
@implements("gather_nd", "torch", where="batch_dims == 0")
def gather_nd(params: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """It takes a tensor for each axis, and has no `batch_dims`."""
    only_if(not batch_dims and indices.shape[-1] and _is_usual(params))
    return params[indices.unbind(-1)]


@native("scatter_nd_add", "torch.index_put")
@differs(
    "It adds one update at a time, so half precision is rounded after each.",
    differences.is_summed_in_half,
)
def scatter_nd_add(tensor: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """It takes a tensor of indices for each axis, and by default overwrites."""
    only_if(indices.shape[-1] and _is_usual(tensor))
    return torch.index_put(tensor, indices.unbind(-1), updates, accumulate=True)


@native("scatter_nd_update", "torch.index_put")
@differs("Which of several updates to one place wins is not defined.", differences.is_written_twice)
def scatter_nd_update(tensor: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """It takes a tensor of indices for each axis."""
    only_if(indices.shape[-1] and _is_usual(tensor))
    return torch.index_put(tensor, indices.unbind(-1), updates)


@native("one_hot", "F.one_hot")
@differs(
    "It refuses an index outside the depth, and a depth of 0.",
    lambda indices, depth: not depth or ((indices < 0) | (indices.astype(float) >= depth)).any(),
)
def one_hot(indices: Tensor, depth: int, axis: int = -1, dtype: str = "float32") -> Tensor:
    """It takes and gives int64, and always adds the last axis."""
    return F.one_hot(indices.long(), depth).movedim(-1, axis).to(getattr(torch, dtype))


@native("embedding_lookup", "F.embedding")
@implements("embedding_lookup", "torch", where=[*_ONE_MATRIX, "max_norm is None"])
def embedding_lookup(params: Tensor, ids: Tensor, **attrs: object) -> Tensor:
    """The ids come first, and the table is one matrix.
    Its `max_norm` rescales the rows of the table itself.
    """
    only_if(torch.is_tensor(params) and params.ndim == 2 and attrs.get("max_norm") is None)
    return F.embedding(ids, params)


@native("embedding_lookup_ragged", "F.embedding_bag")
@implements("embedding_lookup_ragged", "torch", where=[*_ONE_MATRIX, "max_sequence_length == 0"])
def embedding_lookup_ragged(
    params: Tensor,
    ids: Tensor,
    row_splits: Tensor,
    weights: Tensor | None = None,
    combiner: str = "mean",
    **attrs: object,
) -> Tensor:
    """By default its offsets lack the last of the splits.
    It has weights only for `sum`, and no `sqrtn`, sequences or shards.
    """
    only_if(torch.is_tensor(params) and params.ndim == 2 and not attrs.get("max_sequence_length"))
    only_if(combiner == "sum" or (combiner == "mean" and weights is None))
    return F.embedding_bag(
        ids, params, row_splits, mode=combiner, per_sample_weights=weights, include_last_offset=True
    )


@native("segment_sum", "torch.index_add")
@differs("It refuses a negative id.", differences.has_negative_id)
def segment_sum(data: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    """It adds to a tensor that you give it, and takes a vector of ids."""
    only_if(segment_ids.ndim == 1 and _is_usual(data))
    return torch.index_add(data.new_zeros(num_segments, *data.shape[1:]), 0, segment_ids, data)


@native("segment_mean", "torch.index_reduce")
@differs("It refuses a negative id.", differences.has_negative_id)
def segment_mean(data: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    """By default the tensor that you give it counts in the mean."""
    only_if(segment_ids.ndim == 1)
    zeros = data.new_zeros(num_segments, *data.shape[1:])
    return torch.index_reduce(zeros, 0, segment_ids, data, "mean", include_self=False)


@native("bincount", "torch.bincount")
def bincount(arr: Tensor, size: int, weights: Tensor | None = None) -> Tensor:
    """It takes only a vector, and has a least length in place of a size."""
    only_if(weights is None and (arr < 1 << 20).all())  # It would allocate that many bins.
    return torch.bincount(arr.ravel(), minlength=size)


@native("top_k", "torch.topk")
@differs("The order of equal values is not defined.", differences.is_tied)
def top_k(input: Tensor, k: int = 1) -> tuple[Tensor, ...]:
    """`k` has no default."""
    only_if(_is_usual(input))
    return tuple(torch.topk(input, k))


@native("searchsorted", "torch.searchsorted")
@differs("NaN has no defined place in the order.", differences.searches_with_nan)
def searchsorted(sorted_sequence: Tensor, values: Tensor, side: str = "left") -> Tensor:
    """`side` is a keyword, and the result is an int64."""
    only_if(_is_usual(values))
    return torch.searchsorted(sorted_sequence, values, side=side)


@native("ctc_loss", "F.ctc_loss")
@differs("It does not say what a logit that is not finite gives.", differences.has_nonfinite_logits)
@differs("It refuses empty logits.", lambda logits: not logits.size)
def ctc_loss(
    labels: Tensor,
    logits: Tensor,
    label_length: Tensor,
    logit_length: Tensor,
    logits_time_major: bool = True,
    blank_index: int = 0,
    **hints: object,
) -> Tensor:
    """It takes log-probabilities, not logits, and takes them first.
    By default it divides each loss by its number of labels, and gives the mean.
    """
    only_if(logits.itemsize > 2 and ((labels >= 0) & (labels < logits.shape[2])).all())
    logs = (logits if logits_time_major else logits.transpose(0, 1)).log_softmax(2)
    blank = blank_index % logits.shape[2]
    return F.ctc_loss(logs, labels, logit_length, label_length, blank, reduction="none")
