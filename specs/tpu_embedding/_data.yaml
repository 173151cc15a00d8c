# An op that takes deduplication data.
inputs:
  deduplication_data:
    kind: nested
    doc: A batch from `xla_recv_tpu_embedding_deduplication_data` or `merge_dedup_data`.
queries:
  is_stale: {takes: [nested], returns: bool, state: true, doc: Whether data came from another engine or an earlier configuration.}
  is_batch: {takes: [nested], returns: bool, state: true, doc: "Whether data has the nesting, dtypes and shapes of a batch for the engine's tables."}

errors:
  data-current:
    require: not is_stale(deduplication_data)
    raise: FailedPreconditionError
    message: deduplication_data was not received from this engine since it was last configured
  data-layout:
    require: is_batch(deduplication_data)
    raise: InvalidArgumentError
    message: deduplication_data does not have the layout of a batch for the engine's tables
