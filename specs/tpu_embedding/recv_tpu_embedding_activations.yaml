include: [_same_config, _queue, _activations, _step_example]
op: recv_tpu_embedding_activations
summary: Take the next batch off the current core's queue, and give its activations.
mirrors: {tensorflow: RecvTPUEmbeddingActivations}
departures:
  - It runs eagerly or in a TensorFlow graph, but not under XLA, and an empty queue is an error instead of a wait.
effects:
  doc: |
    Removes the oldest batch from the current core's queue. The core's next
    `send_tpu_embedding_gradients` is for this batch.
  eager_only: pass the compiled function the result of xla_recv_tpu_embedding_deduplication_data, and call xla_recv_tpu_embedding_activations in it; or on TensorFlow, set jit_compile=False
  in_graphs: true

attrs:
  num_outputs: {type: int, min: 1, doc: "The number of outputs: of features if the config has them, else of tables."}
signature: [num_outputs, config]

errors:
  output-count:
    require: num_outputs == len(shapes)
    raise: InvalidArgumentError
    message: "num_outputs is {num_outputs}, but the config gives {len(shapes)} tensors of activations"
kernel:
  takes: []
