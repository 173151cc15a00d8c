include: [_arbitrary_batch]
op: enqueue_tpu_embedding_arbitrary_tensor_batch
summary: Queue a batch of dense, ragged and sparse ids for the embedding engine.
mirrors: {tensorflow: EnqueueTPUEmbeddingArbitraryTensorBatch}

attrs:
  device_ordinal: {default: -1}
signature: [sample_indices_or_row_splits, embedding_indices, aggregation_weights, mode_override,
  device_ordinal, combiners]
