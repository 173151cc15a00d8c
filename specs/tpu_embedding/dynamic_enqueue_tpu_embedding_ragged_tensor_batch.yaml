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
