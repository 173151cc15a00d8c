include: [_same_config, _data, _activations, _xla_step_example]
op: xla_recv_tpu_embedding_activations
summary: Look up and combine the embeddings of a batch of deduplication data.
doc: |
  No gradient flows to the tables. Differentiate by the activations, and pass the result to
  `xla_send_tpu_embedding_gradients`.
mirrors: {tensorflow: XlaRecvTPUEmbeddingActivations}
effects:
  doc: Reads the tables as they are at each run, in compiled code too.

attrs:
  num_tables: {type: int, min: 1, doc: "The number of outputs: of features if the config has them, else of tables."}
signature: [deduplication_data, num_tables, config]

errors:
  output-count:
    require: num_tables == len(shapes)
    raise: InvalidArgumentError
    message: "num_tables is {num_tables}, but the config gives {len(shapes)} tensors of activations"
kernel:
  takes: [deduplication_data]
