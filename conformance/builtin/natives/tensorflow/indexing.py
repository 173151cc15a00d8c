"""TensorFlow's ops that gather, scatter, group and order, and a CTC loss."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from opspec.conformance.builtin.natives import differences
from opspec.conformance.natives import differs, native, only_if


@native("gather", "tf.gather")
def gather(
    params: tf.Tensor, indices: tf.Tensor, axis: int | None = None, batch_dims: int = 0
) -> tf.Tensor:
    """Its third argument is `validate_indices`, so name `axis`."""
    return tf.gather(params, indices, axis=axis, batch_dims=batch_dims)


@native("gather_nd", "tf.gather_nd")
def gather_nd(params: tf.Tensor, indices: tf.Tensor, batch_dims: int = 0) -> tf.Tensor:
    """It has the spec's arguments."""
    return tf.gather_nd(params, indices, batch_dims)


@native("scatter_nd_add", "tf.tensor_scatter_nd_add")
@differs(
    "It needs a tensor with elements, indices of rank 2 or more, and tuples of 1 to 7.",
    differences.is_past_scatter_limits,
)
def scatter_nd_add(tensor: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    """It has the spec's arguments."""
    return tf.tensor_scatter_nd_add(tensor, indices, updates)


@native("scatter_nd_update", "tf.tensor_scatter_nd_update")
@differs(
    "It needs a tensor with elements, indices of rank 2 or more, and tuples of 1 to 7.",
    differences.is_past_scatter_limits,
)
@differs("Which of several updates to one place wins is not defined.", differences.is_written_twice)
def scatter_nd_update(tensor: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    """It has the spec's arguments."""
    return tf.tensor_scatter_nd_update(tensor, indices, updates)


@native("segment_sum", "tf.math.unsorted_segment_sum")
def segment_sum(data: tf.Tensor, segment_ids: tf.Tensor, num_segments: int) -> tf.Tensor:
    """`tf.math.segment_sum` is another op, which needs sorted ids."""
    return tf.math.unsorted_segment_sum(data, segment_ids, num_segments)


@native("segment_mean", "tf.math.unsorted_segment_mean")
def segment_mean(data: tf.Tensor, segment_ids: tf.Tensor, num_segments: int) -> tf.Tensor:
    """`tf.math.segment_mean` is another op, which needs sorted ids."""
    return tf.math.unsorted_segment_mean(data, segment_ids, num_segments)


@native("segment_max", "tf.math.unsorted_segment_max")
@differs(
    "It starts each segment from the lowest finite number.", lambda expected: expected == -np.inf
)
def segment_max(data: tf.Tensor, segment_ids: tf.Tensor, num_segments: int) -> tf.Tensor:
    """`tf.math.segment_max` is another op, which needs sorted ids."""
    return tf.math.unsorted_segment_max(data, segment_ids, num_segments)


@native("segment_min", "tf.math.unsorted_segment_min")
@differs(
    "It starts each segment from the highest finite number.", lambda expected: expected == np.inf
)
def segment_min(data: tf.Tensor, segment_ids: tf.Tensor, num_segments: int) -> tf.Tensor:
    """`tf.math.segment_min` is another op, which needs sorted ids."""
    return tf.math.unsorted_segment_min(data, segment_ids, num_segments)


@native("top_k", "tf.math.top_k")
@differs("It takes a subnormal for 0.", lambda input: differences.has_subnormal(input))
@differs("NaN has no defined place in the order.", differences.is_in_row_with_nan)
def top_k(input: tf.Tensor, k: int = 1) -> tuple[tf.Tensor, ...]:
    """It has the spec's arguments."""
    return tf.math.top_k(input, k)


@native("searchsorted", "tf.searchsorted")
@differs(
    "It takes a subnormal for 0.",
    lambda sorted_sequence, values: differences.has_subnormal(sorted_sequence, values),
)
@differs("NaN has no defined place in the order.", differences.searches_with_nan)
def searchsorted(sorted_sequence: tf.Tensor, values: tf.Tensor, side: str = "left") -> tf.Tensor:
    """It has the spec's arguments."""
    return tf.searchsorted(sorted_sequence, values, side)


@native("embedding_lookup", "tf.compat.v1.nn.embedding_lookup")
def embedding_lookup(
    params: tf.Tensor,
    ids: tf.Tensor,
    partition_strategy: str = "mod",
    max_norm: float | None = None,
) -> tf.Tensor:
    """`tf.nn.embedding_lookup` always takes shards as `div`, where the spec's default is `mod`."""
    return tf.compat.v1.nn.embedding_lookup(params, ids, partition_strategy, max_norm=max_norm)


@native("ctc_unique_labels", "tf.nn.ctc_unique_labels")
def ctc_unique_labels(labels: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """It has the spec's arguments."""
    return tf.nn.ctc_unique_labels(labels)


def _padded(tensor: tf.Tensor, width: int, value: int = 0) -> tf.Tensor:
    after = [[0, 0]] * (tensor.shape.rank - 1) + [[0, width - tf.shape(tensor)[-1]]]
    return tf.pad(tensor, after, constant_values=tf.cast(value, tensor.dtype))


@native("one_hot", "tf.one_hot")
def one_hot(indices: tf.Tensor, depth: int, axis: int = -1, dtype: str = "float32") -> tf.Tensor:
    """Its third and fourth arguments are the values for on and off."""
    return tf.one_hot(indices, depth, tf.ones([], dtype), tf.zeros([], dtype), axis)


@native("bincount", "tf.math.bincount")
def bincount(arr: tf.Tensor, size: int, weights: tf.Tensor | None = None) -> tf.Tensor:
    """It has a least and a greatest length in place of a size."""
    return tf.math.bincount(arr, weights, minlength=size, maxlength=size)


@native("unique", "tf.unique")
@differs("It takes a subnormal for 0.", lambda x: differences.has_subnormal(x))
def unique(x: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """It does not pad the values, and gives no count."""
    y, idx = tf.unique(x)
    return _padded(y, x.shape[0]), idx, tf.size(y)


def _combines_one_table(params: tf.Tensor, attrs: dict[str, object]) -> bool:
    return not attrs.get("max_sequence_length") and (tf.is_tensor(params) or len(params) == 1)


@native("embedding_lookup_ragged", "tf.nn.embedding_lookup_sparse")
def embedding_lookup_ragged(
    params: tf.Tensor,
    ids: tf.Tensor,
    row_splits: tf.Tensor,
    weights: tf.Tensor | None = None,
    combiner: str = "mean",
    **attrs: object,
) -> tf.Tensor:
    """It takes ragged or sparse tensors.
    It has no sequences, and takes shards as `div`.
    """
    only_if(_combines_one_table(params, attrs))
    ids = tf.RaggedTensor.from_row_splits(ids, row_splits)
    weights = None if weights is None else ids.with_values(weights)
    return tf.nn.embedding_lookup_sparse(params, ids, weights, combiner=combiner)


@native("embedding_lookup_ragged", "tf.nn.safe_embedding_lookup_sparse")
def safe_embedding_lookup_ragged(
    params: tf.Tensor,
    ids: tf.Tensor,
    row_splits: tf.Tensor,
    weights: tf.Tensor | None = None,
    combiner: str = "mean",
    **attrs: object,
) -> tf.Tensor:
    """It drops negative ids, and unless it sums, weights that are not positive."""
    only_if(_combines_one_table(params, attrs))
    ids = tf.RaggedTensor.from_row_splits(ids, row_splits).to_sparse()
    weights = None if weights is None else ids.with_values(weights)
    return tf.nn.safe_embedding_lookup_sparse(params, ids, weights, combiner=combiner)


@native("embedding_lookup_ragged", "tf.reduce_mean of ragged rows")
def ragged_mean(
    params: tf.Tensor,
    ids: tf.Tensor,
    row_splits: tf.Tensor,
    weights: tf.Tensor | None = None,
    combiner: str = "mean",
    **attrs: object,
) -> tf.Tensor:
    """It has no weights."""
    only_if(_combines_one_table(params, attrs) and weights is None and combiner == "mean")
    rows = tf.nn.embedding_lookup(params, ids)
    return tf.reduce_mean(tf.RaggedTensor.from_row_splits(rows, row_splits), 1)


@native("ctc_loss", "tf.nn.ctc_loss")
def ctc_loss(
    labels: tf.Tensor,
    logits: tf.Tensor,
    label_length: tf.Tensor,
    logit_length: tf.Tensor,
    logits_time_major: bool = True,
    blank_index: int = 0,
    **hints: object,
) -> tf.Tensor:
    """With sparse labels it has no default blank, and runs another kernel."""
    only_if(
        tf.executing_eagerly() and logits.dtype == tf.float32 and labels.shape.num_elements() < 50
    )
    labels, label_length, logit_length = (
        tf.cast(t, tf.int64) for t in (labels, label_length, logit_length)
    )
    logits = logits if logits_time_major else tf.transpose(logits, [1, 0, 2])
    only_if(blank_index == 0)
    return _dense_ctc_loss(labels, logits, label_length, logit_length)


# Traced once, since the op builds a new graph on every eager call.
_dense_ctc_loss = tf.function(
    lambda *tensors: tf.nn.ctc_loss(*tensors, blank_index=0),
    [
        tf.TensorSpec([None] * rank, dtype)
        for rank, dtype in ((2, tf.int64), (3, tf.float32), (1, tf.int64), (1, tf.int64))
    ],
    autograph=False,
)


@native("ctc_greedy_decode", "tf.nn.ctc_greedy_decoder")
def ctc_greedy_decode(
    logits: tf.Tensor,
    logit_length: tf.Tensor,
    merge_repeated: bool = True,
    logits_time_major: bool = True,
    blank_index: int = 0,
) -> tuple[tf.Tensor, ...]:
    """Its default blank is the last class, where the spec's is 0, as in the loss.
    It takes only time-major logits, and gives a sparse tensor.
    """
    logits = logits if logits_time_major else tf.transpose(logits, [1, 0, 2])
    (decoded,), total = tf.nn.ctc_greedy_decoder(
        logits,
        tf.cast(logit_length, tf.int32),
        merge_repeated,
        blank_index,
    )
    dense = _padded(tf.sparse.to_dense(decoded, -1), logits.shape[0], -1)
    return dense, tf.math.count_nonzero(dense >= 0, 1), total[:, 0]


@native("collapse_repeated", "tf.nn.collapse_repeated")
def collapse_repeated(labels: tf.Tensor, seq_length: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """It pads to the longest result, not to the width of `labels`."""
    collapsed, length = tf.nn.collapse_repeated(labels, seq_length)
    return _padded(collapsed, labels.shape[1]), length
