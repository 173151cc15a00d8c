include: [_shard, _load, _adagrad_momentum_example]
op: load_tpu_embedding_adagrad_momentum_parameters
summary: Load one shard of a table that Adagrad with momentum trains, with its slots.
mirrors: {tensorflow: LoadTPUEmbeddingAdagradMomentumParameters}

let:
  optimizer: "'adagrad_momentum'"
inputs:
  accumulators: {dtype: float32, shape: [rows, dimension], sharded: true, doc: The sums or moving averages of the squared gradients.}
  momenta: {dtype: float32, shape: [rows, dimension], sharded: true, doc: The decaying sums of the scaled gradients.}
signature: [parameters, accumulators, momenta, num_shards, shard_id, table_id, table_name, config]
kernel:
  takes: [table, shard_id, "[parameters, accumulators, momenta]"]
