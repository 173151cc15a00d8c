include: [_arbitrary_batch]
op: enqueue_tpu_embedding_arbitrary_tensor_batch
summary: Queue a batch of dense, ragged and sparse ids for the embedding engine.
mirrors: {tensorflow: EnqueueTPUEmbeddingArbitraryTensorBatch}

attrs:
  device_ordinal: {default: -1}
signature: [sample_indices_or_row_splits, embedding_indices, aggregation_weights, mode_override,
  device_ordinal, combiners]

examples:
  - doc: Two features share a table. The first has dense ids, and the second the means of ragged ones.
    objects:
      config:
        code: |
          from opspec.tpu_embedding import SGD, Config, Feature, Table
          config = Config([Table("words", 3, 2, SGD(0.5))], [Feature(0, [2]), Feature(0, [2])])
        hex: "0a160a05776f726473100318022a0922006a050d0000003f10022001280152031a010252031a0102"
    calls:
      - op: configure_tpu_embedding
        given: {config: {ref: config}}
      - op: load_tpu_embedding_stochastic_gradient_descent_parameters
        given: {parameters: [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]], num_shards: 1, shard_id: 0, table_name: words}
      - op: enqueue_tpu_embedding_arbitrary_tensor_batch
        given: {sample_indices_or_row_splits: [[], [0, 2, 3]], embedding_indices: [[1, 0], [0, 2, 2]], aggregation_weights: [[], []], mode_override: train, combiners: [mean]}
      - op: recv_tpu_embedding_activations
        given: {num_outputs: 2, config: {ref: config}}
        gives: {outputs: [[[2.0, 3.0], [0.0, 1.0]], [[2.0, 3.0], [4.0, 5.0]]]}
