include: [_shard, _load, _step_example]
op: load_tpu_embedding_stochastic_gradient_descent_parameters
summary: Load one shard of a table that SGD trains.
mirrors: {tensorflow: LoadTPUEmbeddingStochasticGradientDescentParameters}

let:
  optimizer: "'stochastic_gradient_descent'"
signature: [parameters, num_shards, shard_id, table_id, table_name, config]
kernel:
  takes: [table, shard_id, "[parameters]"]
