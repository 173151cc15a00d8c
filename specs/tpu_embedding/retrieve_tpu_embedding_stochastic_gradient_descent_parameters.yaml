include: [_shard, _retrieve, _step_example]
op: retrieve_tpu_embedding_stochastic_gradient_descent_parameters
summary: Retrieve one shard of a table that SGD trains.
mirrors: {tensorflow: RetrieveTPUEmbeddingStochasticGradientDescentParameters}

let:
  optimizer: "'stochastic_gradient_descent'"
