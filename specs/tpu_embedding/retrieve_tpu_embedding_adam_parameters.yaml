include: [_shard, _retrieve, _adam_example]
op: retrieve_tpu_embedding_adam_parameters
summary: Retrieve one shard of a table that Adam trains, with its slots.
mirrors: {tensorflow: RetrieveTPUEmbeddingADAMParameters}

let:
  optimizer: "'adam'"
outputs:
  momenta:
    dtype: float32
    shape: {if: len(stated) > 0, then: [stated...], else: [rows, dimension]}
    accuracy: derived
    doc: The moving averages of the gradients.
  velocities:
    dtype: float32
    shape: {if: len(stated) > 0, then: [stated...], else: [rows, dimension]}
    accuracy: derived
    doc: The moving averages of the squared gradients.
