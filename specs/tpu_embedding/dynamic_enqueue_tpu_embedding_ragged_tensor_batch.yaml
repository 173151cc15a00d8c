include: [_ragged_batch]
op: dynamic_enqueue_tpu_embedding_ragged_tensor_batch
version: 2
summary: Queue a batch of ragged ids for a core that is chosen at run time.
mirrors: {tensorflow: DynamicEnqueueTPUEmbeddingRaggedTensorBatch}
departures:
  - TensorFlow does not document this op. It is taken to act as `EnqueueTPUEmbeddingRaggedTensorBatch`.
  - It runs on any device, eagerly or in a TensorFlow graph, but not under XLA.
  - One process holds every host's queues, so `device_ordinal` counts all of `num_tensor_cores`.

attrs:
  device_ordinal: {doc: "The core whose queue takes the batch, as a number or a scalar tensor; -1 is the current core."}
signature: [sample_splits, embedding_indices, aggregation_weights, mode_override, device_ordinal,
  table_ids, combiners, max_sequence_lengths, num_features]

examples:
  - doc: The first sample sums rows 0 and 2, and the second is row 2.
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
      - op: dynamic_enqueue_tpu_embedding_ragged_tensor_batch
        given: {sample_splits: [[0, 2, 3]], embedding_indices: [[0, 2, 2]], aggregation_weights: [[]], mode_override: train, table_ids: [0], device_ordinal: 0}
      - op: recv_tpu_embedding_activations
        given: {num_outputs: 1, config: {ref: config}}
        gives: {outputs: [[[4.0, 6.0], [4.0, 5.0]]]}
