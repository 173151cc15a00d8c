include: [_shards, _strategy]
op: embedding_lookup
summary: Look up ids in a table that may be sharded.
doc: |
  Shards are never concatenated. A row's norm is taken over all its dimensions, and no square overflows
  on the way. With `max_norm`, a NaN makes its whole row NaN, and an infinity becomes NaN and makes the
  rest of its row 0.
aliases: [tf.nn.embedding_lookup, torch.nn.functional.embedding]
mirrors: {tensorflow: tf.compat.v1.nn.embedding_lookup}
departures:
  - Shards whose sizes do not follow the partition are an error. TensorFlow reads the wrong rows.
  - A row whose squares overflow is still scaled to `max_norm`. TensorFlow gives zeros for the float16 row `[300, 400]`.
  - A row of zeros stays so with `max_norm=0`, and a negative `max_norm` is an error. TensorFlow gives NaN for the one and flips signs for the other.

types:
  T: any
inputs:
  ids: {shape: [picks...], ragged: true}
attrs:
  max_norm: {type: float, default: null, min: 0, doc: "If given, a row whose L2 norm is larger is scaled down to it."}
signature: [params, ids, partition_strategy, max_norm, "*", max_unique_ids]
outputs:
  embeddings:
    dtype: T
    shape: [picks..., row...]
    accuracy: derived
    exact_if: max_norm is None
    doc: A row for each id.
errors:
  norm-needs-floats:
    require: max_norm is None or T in [float16, bfloat16, float32, float64]
    raise: DTypeError
    message: "max_norm needs a floating table, but params has dtype {T}"

gradient: [params]

examples:
  - doc: Five rows in two shards.
    given: {params: [[10, 12, 14], [11, 13]], ids: [[4, 1], [0, 1]]}
    gives: {embeddings: [[14, 11], [10, 11]]}
  - doc: Only the row that is too long is scaled.
    given: {params: [[[6.0, 8.0], [1.0, 2.0]]], ids: [0, 1], max_norm: 5.0}
    gives: {embeddings: [[3.0, 4.0], [1.0, 2.0]]}
  - given: {params: [[10, 11, 12]], ids: [-1]}
    raises: id-in-range
