include: [_shard, _load, _ftrl_example]
op: load_tpu_embedding_ftrl_parameters
summary: Load one shard of a table that FTRL trains, with its slots.
mirrors: {tensorflow: LoadTPUEmbeddingFTRLParameters}

let:
  optimizer: "'ftrl'"
inputs:
  accumulators: {dtype: float32, shape: [rows, dimension], sharded: true, doc: The sums of squared gradients.}
  linears: {dtype: float32, shape: [rows, dimension], sharded: true, doc: The linear terms.}
signature: [parameters, accumulators, linears, num_shards, shard_id, table_id, table_name, config]
kernel:
  takes: [table, shard_id, "[parameters, accumulators, linears]"]
