format: 1
op: softmax
summary: Turn logits into probabilities along an axis.
doc: |
  The result is `exp(x) / sum(exp(x))`, computed so that large logits do not overflow.

  A logit of -inf has probability 0. A slice that holds NaN or +inf, or nothing but -inf, is all NaN.
mirrors: {torch: torch.nn.functional.softmax, jax: jax.nn.softmax, tensorflow: tf.nn.softmax}

types:
  T: floating
inputs:
  x: {dtype: T, shape: [dims...], doc: The logits.}
attrs:
  axis: {type: int, default: -1, min: -rank(x), max: rank(x) - 1, doc: The axis that sums to one. A negative one counts from the end.}
outputs:
  y: {dtype: T, shape: [dims...], accuracy: derived, doc: The probabilities.}
gradient: [x]

examples:
  - given: {x: [[1000, 1000], [0, -.inf]]}
    gives: {y: [[0.5, 0.5], [1, 0]]}
  - given: {x: [[1, 2], [1, 2]], axis: 0}
    gives: {y: [[0.5, 0.5], [0.5, 0.5]]}
  - given: {x: [1, 2], axis: 1}
    raises: axis-range
