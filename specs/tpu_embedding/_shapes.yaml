# The shapes of the activations, which are also those of their gradients.
queries:
  activation_shapes:
    takes: [object]
    returns: list[list[int]]
    doc: |
      With `feature_descriptor`, `input_shape + [dimension]` for each feature. Without,
      `[batch_size_per_tensor_core * num_features, dimension]` for each table.
let:
  shapes: activation_shapes(config)
