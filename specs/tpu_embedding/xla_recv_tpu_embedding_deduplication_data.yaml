include: [_same_config, _queue, _xla_step_example]
op: xla_recv_tpu_embedding_deduplication_data
summary: Take the next batch off the current core's queue, as deduplicated ids and weights.
doc: |
  Each distinct id of a table appears once. Activations and updates are computed from this data and
  the tables alone. It is padded to one of a few sizes, so a compiled step that takes it as an argument
  is reused from batch to batch. Padding affects no row.
mirrors: {tensorflow: XlaRecvTPUEmbeddingDeduplicationData}
departures:
  - What a TPU puts in the tensors is not public. The layout is opspec's own.
  - It runs eagerly or in a TensorFlow graph, but not under XLA, and an empty queue is an error instead of a wait.
effects:
  doc: Removes the oldest batch from the current core's queue.
  eager_only: receive the data outside the compiled function, and pass it in as an argument; or on TensorFlow, set jit_compile=False
  in_graphs: true

outputs:
  output:
    kind: nested
    accuracy: opaque
    doc: For each embedding core, a tuple of vectors, which hold uint32 indices or float32 weights.
kernel:
  takes: []
