include: [_shards, _strategy]
op: embedding_lookup_unique
summary: Look up ids in a table that may be sharded, fetching each distinct id once.
doc: |
  Shards are never concatenated. On TensorFlow each distinct id appears once in the gradient. A forward
  pass over local memory skips the deduplication, which would only slow it down. Over a JAX mesh, it
  needs `max_unique_ids`, since compiled code has static shapes.
mirrors: {tensorflow: tf.contrib.layers.embedding_lookup_unique}
departures:
  - Shards whose sizes do not follow the partition are an error. TensorFlow reads the wrong rows.
  - A bad id is reported by its place in `ids`, not by its place among the distinct ids of a shard.

types:
  T: any

inputs:
  ids: {shape: [picks...], ragged: true}
signature: [params, ids, partition_strategy, "*", max_unique_ids]
outputs:
  embeddings: {dtype: T, shape: [picks..., row...], accuracy: exact, doc: A row for each id.}

gradient: [params]

examples:
  - given: {params: [[[0.0, 0.5], [1.0, 1.5], [2.0, 2.5]]], ids: [[2, 0], [2, 2]]}
    gives: {embeddings: [[[2.0, 2.5], [0.0, 0.5]], [[2.0, 2.5], [2.0, 2.5]]]}
  - doc: Five rows in two shards.
    given: {params: [[10, 11, 12], [13, 14]], ids: [4, 0, 3], partition_strategy: div}
    gives: {embeddings: [14, 10, 13]}
  - given: {params: [[10], [11, 12, 13, 14]], ids: [1]}
    raises: shard-sizes
