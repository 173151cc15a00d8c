include: [_shard, _load, _adagrad_example]
op: load_tpu_embedding_adagrad_parameters
summary: Load one shard of a table that Adagrad trains, with its accumulators.
mirrors: {tensorflow: LoadTPUEmbeddingAdagradParameters}

let:
  optimizer: "'adagrad'"
inputs:
  accumulators: {dtype: float32, shape: [rows, dimension], sharded: true, doc: The sums of squared gradients.}
signature: [parameters, accumulators, num_shards, shard_id, table_id, table_name, config]
kernel:
  takes: [table, shard_id, "[parameters, accumulators]"]
