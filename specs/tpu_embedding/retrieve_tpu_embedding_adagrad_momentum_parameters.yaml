include: [_shard, _retrieve, _adagrad_momentum_example]
op: retrieve_tpu_embedding_adagrad_momentum_parameters
summary: Retrieve one shard of a table that Adagrad with momentum trains, with its slots.
mirrors: {tensorflow: RetrieveTPUEmbeddingAdagradMomentumParameters}

let:
  optimizer: "'adagrad_momentum'"
outputs:
  accumulators:
    dtype: float32
    shape: {if: len(stated) > 0, then: [stated...], else: [rows, dimension]}
    accuracy: derived
    doc: The sums or moving averages of the squared gradients.
  momenta:
    dtype: float32
    shape: {if: len(stated) > 0, then: [stated...], else: [rows, dimension]}
    accuracy: derived
    doc: The decaying sums of the scaled gradients.
