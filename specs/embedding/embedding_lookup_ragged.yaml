include: _shards
op: embedding_lookup_ragged
summary: Look up a ragged batch of ids, and combine the rows of each sample.
doc: |
  This is the embedding engine's lookup without its state. Sample `i` holds the ids
  `ids[row_splits[i]:row_splits[i + 1]]`, and every sample has a result, also an empty one at the end.

  `sum` adds a sample's weighted rows. `mean` divides that by the sum of the weights, and `sqrtn` by the
  root of the sum of their squares. An empty sample or a divisor of 0 gives 0, and negative weights
  count as given. In compiled code a bad id reads a row of zeros, and its weight still counts.

  With `max_sequence_length` the rows come as they are in the table: the weights and the combiner have
  no effect. Shards are partitioned by `mod`, the default of `embedding_lookup`.
aliases: [serving_embedding_lookup, embedding_bag]
mirrors: {tensorflow: tf.tpu.experimental.embedding.serving_embedding_lookup}
departures:
  - The batch comes as flat ids and row splits, not as a `RaggedTensor`, and the table's settings come as attributes.
  - float16 and bfloat16 are summed in float32 and rounded once.

types:
  T: floating
inputs:
  ids: {shape: [count]}
  row_splits: {dtype: [int32, int64], shape: [splits], hints: {splits_of: count}, doc: "Where each sample's ids start, and then the number of ids."}
  weights: {dtype: T, shape: [count], optional: true, doc: A weight for each id; 1 by default.}
attrs:
  combiner: {type: str, default: mean, choices: [sum, mean, sqrtn], doc: "How a sample's weighted rows are combined."}
  max_sequence_length: {type: size, default: 0, min: 0, doc: "If above 0, the rows are not combined, but cut or padded with zeros to this length."}
signature: [params, ids, row_splits, weights, combiner, max_sequence_length, "*", max_unique_ids]
outputs:
  embeddings:
    dtype: T
    shape: {if: max_sequence_length > 0, then: [splits - 1, max_sequence_length, row...], else: [splits - 1, row...]}
    accuracy: derived
    exact_if: max_sequence_length > 0
    doc: The result for each sample.
errors:
  splits-not-empty:
    require: splits >= 1
    raise: ShapeError
    message: "row_splits is empty; for no samples it is [0]"
  splits-start-at-zero:
    require: row_splits[:1] == 0
    raise: InvalidArgumentError
    message: "row_splits starts at {row_splits[:1]}, not at 0"
    compiled: unspecified
  splits-ascend:
    require: row_splits[:-1] <= row_splits[1:]
    raise: InvalidArgumentError
    message: "row_splits{at} = {row_splits[:-1]} is followed by the smaller {row_splits[1:]}"
    compiled: unspecified
  splits-end-at-count:
    require: row_splits[-1:] == count
    raise: InvalidArgumentError
    message: "row_splits ends at {row_splits[-1:]}, but there are {count} ids"
    compiled: unspecified

gradient: [params, weights]

examples:
  - doc: The second sample is empty.
    given: {params: [[[1.0], [2.0], [4.0], [8.0]]], ids: [1, 3, 0], row_splits: [0, 2, 2, 3], weights: [3.0, -1.0, 5.0]}
    gives: {embeddings: [[-1.0], [0.0], [1.0]]}
  - doc: One sequence is cut, and one is padded.
    given: {params: [[1.0, 2.0, 4.0, 8.0]], ids: [1, 3, 0, 2], row_splits: [0, 3, 4], max_sequence_length: 2}
    gives: {embeddings: [[2.0, 8.0], [4.0, 0.0]]}
  - given: {params: [[1.0, 2.0]], ids: [0, 1, 0], row_splits: [0, 2, 1, 3]}
    raises: splits-ascend
