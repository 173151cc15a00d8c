format: 1
types:
  T: floating
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
attrs:
  axis: {type: axis, of: x, default: -1, doc: The axis to work along.}
outputs:
  y: {dtype: T, shape: [dims...], accuracy: derived, doc: The result.}
gradient: [x]
ops:
  cumulative_sum:
    include: _totals
    summary: Take the running sum along an axis.
    doc: Each sum includes the element at its own position.
    aliases: [cumsum, CumSum]
    mirrors: {numpy: numpy.cumsum, torch: torch.cumsum, jax: jax.numpy.cumsum, tensorflow: tf.cumsum}
    reference: "numpy:cumsum"
    examples:
      - {given: {x: [[1, 2, 3], [4, 5, 6]]}, gives: {y: [[1, 3, 6], [4, 9, 15]]}}
      - {given: {x: [[1, 2, 3], [4, 5, 6]], axis: 0}, gives: {y: [[1, 2, 3], [5, 7, 9]]}}
  log_softmax:
    summary: Turn logits into the logarithms of probabilities along an axis.
    doc: |
      The result is `x - logsumexp(x)`, computed so that large logits neither overflow nor lose digits.

      A logit of -inf stays -inf. A slice that holds NaN or +inf, or nothing but -inf, is all NaN.
    aliases: [LogSoftmax]
    mirrors: {torch: torch.log_softmax, jax: jax.nn.log_softmax, tensorflow: tf.nn.log_softmax}
    sizes:
      gpt2: {dims: [16, 50257], axis: -1}
    examples:
      - {given: {x: [[1000, 0], [0, -.inf]]}, gives: {y: [[0, -1000], [0, -.inf]]}}
