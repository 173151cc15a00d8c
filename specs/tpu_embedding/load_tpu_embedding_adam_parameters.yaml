include: [_shard, _load, _adam_example]
op: load_tpu_embedding_adam_parameters
summary: Load one shard of a table that Adam trains, with its slots.
mirrors: {tensorflow: LoadTPUEmbeddingADAMParameters}

let:
  optimizer: "'adam'"
inputs:
  momenta: {dtype: float32, shape: [rows, dimension], sharded: true, doc: The moving averages of the gradients.}
  velocities: {dtype: float32, shape: [rows, dimension], sharded: true, doc: The moving averages of the squared gradients.}
signature: [parameters, momenta, velocities, num_shards, shard_id, table_id, table_name, config]
kernel:
  takes: [table, shard_id, "[parameters, momenta, velocities]"]
