include: [_shard, _retrieve, _adagrad_example]
op: retrieve_tpu_embedding_adagrad_parameters
summary: Retrieve one shard of a table that Adagrad trains, with its accumulators.
mirrors: {tensorflow: RetrieveTPUEmbeddingAdagradParameters}

let:
  optimizer: "'adagrad'"
outputs:
  accumulators:
    dtype: float32
    shape: {if: len(stated) > 0, then: [stated...], else: [rows, dimension]}
    accuracy: derived
    doc: The sums of squared gradients.
