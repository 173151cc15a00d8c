include: [_arbitrary_batch]
op: dynamic_enqueue_tpu_embedding_arbitrary_tensor_batch
summary: Queue a batch of dense, ragged and sparse ids for a core that is chosen at run time.
mirrors: {tensorflow: DynamicEnqueueTPUEmbeddingArbitraryTensorBatch}

attrs:
  device_ordinal: {doc: "The core whose queue takes the batch, as a number or a scalar tensor; -1 is the current core."}
signature: [sample_indices_or_row_splits, embedding_indices, aggregation_weights, mode_override,
  device_ordinal, combiners]
