include: [_shard, _retrieve, _ftrl_example]
op: retrieve_tpu_embedding_ftrl_parameters
summary: Retrieve one shard of a table that FTRL trains, with its slots.
mirrors: {tensorflow: RetrieveTPUEmbeddingFTRLParameters}

let:
  optimizer: "'ftrl'"
outputs:
  accumulators:
    dtype: float32
    shape: {if: len(stated) > 0, then: [stated...], else: [rows, dimension]}
    accuracy: derived
    doc: The sums of squared gradients.
  linears:
    dtype: float32
    shape: {if: len(stated) > 0, then: [stated...], else: [rows, dimension]}
    accuracy: derived
    doc: The linear terms.
