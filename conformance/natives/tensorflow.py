"""TensorFlow's own ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from opspec.conformance.natives import native, only_if


def _as_it_is(op: str, name: str) -> Callable[..., Any]:
    """For a native op that already has the spec's signature."""
    function = tf
    for part in name.split("."):
        function = getattr(function, part)
    return native(op, f"tf.{name}")(lambda *args, **kwargs: function(*args, **kwargs))


gather = _as_it_is("gather", "gather")
gather_nd = _as_it_is("gather_nd", "gather_nd")
scatter_nd_add = _as_it_is("scatter_nd_add", "tensor_scatter_nd_add")
scatter_nd_update = _as_it_is("scatter_nd_update", "tensor_scatter_nd_update")
segment_sum = _as_it_is("segment_sum", "math.unsorted_segment_sum")
segment_mean = _as_it_is("segment_mean", "math.unsorted_segment_mean")
segment_max = _as_it_is("segment_max", "math.unsorted_segment_max")
segment_min = _as_it_is("segment_min", "math.unsorted_segment_min")
top_k = _as_it_is("top_k", "math.top_k")
searchsorted = _as_it_is("searchsorted", "searchsorted")
embedding_lookup = _as_it_is("embedding_lookup", "compat.v1.nn.embedding_lookup")
ctc_unique_labels = _as_it_is("ctc_unique_labels", "nn.ctc_unique_labels")


def _padded(tensor: Any, width: int, value: int = 0) -> Any:
    after = [[0, 0]] * (tensor.shape.rank - 1) + [[0, width - tf.shape(tensor)[-1]]]
    return tf.pad(tensor, after, constant_values=tf.cast(value, tensor.dtype))


@native("one_hot", "tf.one_hot")
def one_hot(indices: Any, depth: int, axis: int = -1, dtype: str = "float32") -> Any:
    return tf.one_hot(indices, depth, tf.ones([], dtype), tf.zeros([], dtype), axis)


@native("bincount", "tf.math.bincount")
def bincount(arr: Any, size: int, weights: Any = None) -> Any:
    return tf.math.bincount(arr, weights, size, size)


@native("unique", "tf.unique")
def unique(x: Any) -> Any:
    y, idx = tf.unique(x)
    return _padded(y, x.shape[0]), idx, tf.size(y)


def _only_combining_one_table(params: Any, attrs: dict[str, Any]) -> None:
    """These ops have no sequences, and partition shards by `div`, which the spec's op cannot."""
    only_if(not attrs.get("max_sequence_length") and (tf.is_tensor(params) or len(params) == 1))


@native("embedding_lookup_ragged", "tf.nn.embedding_lookup_sparse")
def embedding_lookup_ragged(
    params: Any, ids: Any, row_splits: Any, weights: Any = None, **attrs: Any
) -> Any:
    _only_combining_one_table(params, attrs)
    ragged = [
        None if v is None else tf.RaggedTensor.from_row_splits(v, row_splits)
        for v in (ids, weights)
    ]
    return tf.nn.embedding_lookup_sparse(params, *ragged, combiner=attrs.get("combiner", "mean"))


@native("embedding_lookup_ragged", "tf.nn.safe_embedding_lookup_sparse")
def safe_embedding_lookup_ragged(
    params: Any, ids: Any, row_splits: Any, weights: Any = None, **attrs: Any
) -> Any:
    _only_combining_one_table(params, attrs)
    sparse = [
        None if v is None else tf.RaggedTensor.from_row_splits(v, row_splits).to_sparse()
        for v in (ids, weights)
    ]
    return tf.nn.safe_embedding_lookup_sparse(
        params, *sparse, combiner=attrs.get("combiner", "mean")
    )


@native("embedding_lookup_ragged", "tf.reduce_mean of ragged rows")
def ragged_mean(params: Any, ids: Any, row_splits: Any, weights: Any = None, **attrs: Any) -> Any:
    _only_combining_one_table(params, attrs)
    only_if(weights is None and attrs.get("combiner", "mean") == "mean")
    rows = tf.compat.v1.nn.embedding_lookup(params, ids)
    return tf.reduce_mean(tf.RaggedTensor.from_row_splits(rows, row_splits), 1)


@native("ctc_loss", "tf.nn.ctc_loss")
def ctc_loss(labels: Any, logits: Any, label_length: Any, logit_length: Any, **attrs: Any) -> Any:
    only_if(
        tf.executing_eagerly() and logits.dtype == tf.float32 and labels.shape.num_elements() < 50
    )
    labels, label_length, logit_length = (
        tf.cast(t, tf.int64) for t in (labels, label_length, logit_length)
    )
    logits = logits if attrs.get("logits_time_major", True) else tf.transpose(logits, [1, 0, 2])
    only_if(attrs.get("blank_index", 0) == 0)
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
def ctc_greedy_decode(logits: Any, logit_length: Any, **attrs: Any) -> Any:
    logits = logits if attrs.get("logits_time_major", True) else tf.transpose(logits, [1, 0, 2])
    (decoded,), total = tf.nn.ctc_greedy_decoder(
        logits,
        tf.cast(logit_length, tf.int32),
        attrs.get("merge_repeated", True),
        attrs.get("blank_index", 0),
    )
    dense = _padded(tf.sparse.to_dense(decoded, -1), logits.shape[0], -1)
    return dense, tf.math.count_nonzero(dense >= 0, 1), total[:, 0]


@native("collapse_repeated", "tf.nn.collapse_repeated")
def collapse_repeated(labels: Any, seq_length: Any) -> Any:
    collapsed, length = tf.nn.collapse_repeated(labels, seq_length)
    return _padded(collapsed, labels.shape[1]), length
