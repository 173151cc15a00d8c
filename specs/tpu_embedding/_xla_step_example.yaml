# The example of the ops that it calls.
format: 1

examples:
  - doc: One step of training. The two calls that take `data` can be compiled.
    objects:
      config:
        code: |
          from opspec.tpu_embedding import SGD, Config, Feature, Table
          config = Config([Table("words", 3, 2, SGD(0.5))], [Feature(0, [2])])
        hex: "0a160a05776f726473100318022a0922006a050d0000003f10022001280152031a0102"
    calls:
      - op: configure_tpu_embedding
        given: {config: {ref: config}}
      - op: load_tpu_embedding_stochastic_gradient_descent_parameters
        given: {parameters: [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]], num_shards: 1, shard_id: 0, table_name: words}
      - op: enqueue_tpu_embedding_ragged_tensor_batch
        given: {sample_splits: [[0, 2, 3]], embedding_indices: [[0, 2, 2]], aggregation_weights: [[]], mode_override: train, table_ids: [0]}
      - op: xla_recv_tpu_embedding_deduplication_data
        given: {config: {ref: config}}
        as: data
      - op: xla_recv_tpu_embedding_activations
        given: {deduplication_data: {ref: data}, num_tables: 1, config: {ref: config}}
        gives: {outputs: [[[4.0, 6.0], [4.0, 5.0]]]}
      - op: xla_send_tpu_embedding_gradients
        given: {gradients: [[[1.0, 1.0], [1.0, 1.0]]], learning_rates: [], deduplication_data: {ref: data}, config: {ref: config}}
      - op: retrieve_tpu_embedding_stochastic_gradient_descent_parameters
        given: {num_shards: 1, shard_id: 0, table_name: words}
        gives: {parameters: [[-0.5, 0.5], [2.0, 3.0], [3.0, 4.0]]}
