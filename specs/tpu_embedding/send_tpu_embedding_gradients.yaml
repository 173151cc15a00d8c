include: [_same_config, _update, _step_example]
op: send_tpu_embedding_gradients
summary: Update the rows of the batch whose activations the current core received last.
mirrors: {tensorflow: SendTPUEmbeddingGradients}
effects:
  doc: Updates the tables and their slots, once for each `recv_tpu_embedding_activations`.
  eager_only: pass the compiled function the result of xla_recv_tpu_embedding_deduplication_data, and call xla_send_tpu_embedding_gradients in it; or on TensorFlow, set jit_compile=False
  in_graphs: true

inputs:
  inputs: {dtype: float32, shape: [sizes...], list: true, each: [sizes], doc: The gradient of each tensor of activations.}
signature: [inputs, learning_rates, config]
queries:
  current_core: {returns: int, state: true, doc: "The core that the caller has entered, or 0."}
  gradients_due: {returns: bool, state: true, doc: Whether the batch that the current core received last is for training and has had no gradients.}

errors:
  batch-received:
    require: gradients_due()
    raise: FailedPreconditionError
    message: "core {current_core()} awaits no gradients; they follow recv_tpu_embedding_activations once, and not for an inference batch"
  gradient-per-output:
    require: len(inputs) == len(shapes)
    raise: InvalidArgumentError
    message: "inputs has {len(inputs)} tensors, but the config gives {len(shapes)} tensors of activations"
  gradient-shape:
    for: i in range(len(shapes))
    require: shape(inputs[i]) == shapes[i]
    raise: ShapeError
    message: "inputs[{i}] has shape {shape(inputs[i])}, but its activations have {shapes[i]}"
kernel:
  takes: [inputs, learning_rates]
