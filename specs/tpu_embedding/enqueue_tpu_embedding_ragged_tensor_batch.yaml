include: [_ragged_batch, _step_example]
op: enqueue_tpu_embedding_ragged_tensor_batch
version: 2
summary: Queue a batch of ragged ids for the embedding engine.
mirrors: {tensorflow: EnqueueTPUEmbeddingRaggedTensorBatch}

attrs:
  device_ordinal: {default: -1}
signature: [sample_splits, embedding_indices, aggregation_weights, mode_override, table_ids,
  device_ordinal, combiners, max_sequence_lengths, num_features]
