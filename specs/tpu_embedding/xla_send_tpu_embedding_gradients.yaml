include: [_same_config, _data, _update, _xla_step_example]
op: xla_send_tpu_embedding_gradients
summary: Update the rows that a batch of deduplication data looked up.
mirrors: {tensorflow: XlaSendTPUEmbeddingGradients}
effects:
  doc: Updates the tables and their slots at each run, in compiled code too.

inputs:
  gradients: {dtype: float32, shape: [sizes...], list: true, each: [sizes], doc: The gradient of each tensor of activations.}
signature: [gradients, learning_rates, deduplication_data, config]
queries:
  is_training: {takes: [nested], returns: bool, state: true, doc: Whether a batch was enqueued for training.}

errors:
  batch-trains:
    require: is_training(deduplication_data)
    raise: FailedPreconditionError
    message: the batch was enqueued for inference, and takes no gradients
  gradient-per-output:
    require: len(gradients) == len(shapes)
    raise: InvalidArgumentError
    message: "gradients has {len(gradients)} tensors, but the config gives {len(shapes)} tensors of activations"
  gradient-shape:
    for: i in range(len(shapes))
    require: shape(gradients[i]) == shapes[i]
    raise: ShapeError
    message: "gradients[{i}] has shape {shape(gradients[i])}, but its activations have {shapes[i]}"
kernel:
  takes: [deduplication_data, gradients, learning_rates]
