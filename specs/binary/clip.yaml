format: 1
op: clip
summary: Hold each element between two bounds.
doc: |
  The result is `minimum(maximum(x, min), max)`, so `max` wins where `min` is above it, and a NaN in any input propagates.
  The three broadcast. With neither bound the result is a copy. Nothing is rounded, but a backend may flush a subnormal to zero.

  An element that equals a bound gets the whole gradient. As in PyTorch, one below two equal bounds passes none to either.
aliases: [clamp, clip_by_value]
mirrors: {torch: torch.clamp, jax: jax.numpy.clip, tensorflow: tf.clip_by_value}
departures:
  - In TensorFlow `min` wins where it is above `max`, and the bounds cannot be larger than `x`.
  - At a bound JAX gives `x` half of the gradient.

types: {T: real}
inputs:
  x: {dtype: T, shape: [x_dims...], doc: The values.}
  min: {dtype: T, shape: [min_dims...], optional: true, doc: "The lower bound, a number or a tensor."}
  max: {dtype: T, shape: [max_dims...], optional: true, doc: "The upper bound, a number or a tensor."}
let:
  lower_dims: "[] if min is None else min_dims"
  upper_dims: "[] if max is None else max_dims"
  dims: broadcast(x_dims, lower_dims, upper_dims)
outputs:
  y: {dtype: T, shape: [dims...], accuracy: derived, exact_if: T in integer, doc: The values within the bounds.}
errors:
  shapes-broadcast:
    require: broadcastable(x_dims, lower_dims, upper_dims)
    raise: ShapeError
    message: "x of shape {x_dims}, min of shape {lower_dims} and max of shape {upper_dims} do not broadcast"
gradient: [x, min, max]

examples:
  - {given: {x: [-2.0, 0.5, 9.0, .nan], min: 0.0, max: 1.0}, gives: {y: [0.0, 0.5, 1.0, .nan]}}
  - {given: {x: [1, 5], max: [[2], [4]]}, gives: {y: [[1, 2], [1, 4]]}}
  - {given: {x: [1, 5], min: 4, max: 2}, gives: {y: [2, 2]}}
  - {given: {x: [1, 5], min: [1, 2, 3]}, raises: shapes-broadcast}
