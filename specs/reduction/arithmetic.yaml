format: 1
include: _axes
types:
  T: floating
gradient: [x]
ops:
  sum:
    include: _totals
    summary: Add up the elements along axes.
    doc: The sum of no elements is 0.
    aliases: [reduce_sum, ReduceSum]
    mirrors: {numpy: numpy.sum, torch: torch.sum, jax: jax.numpy.sum, tensorflow: tf.reduce_sum}
    reference: "numpy:sum"
    sizes:
      gpt2: {dims: [1, 1024, 768], axis: [0, 1]}
    examples:
      - {given: {x: [[1, 2], [3, 4]]}, gives: {y: 10}}
      - {given: {x: [[1, 2], [3, 4]], axis: -1, keepdims: true}, gives: {y: [[3], [7]]}}
      - {doc: An empty list reduces nothing., given: {x: [1, 2], axis: []}, gives: {y: [1, 2]}}
      - {given: {x: [[1, 2]], axis: [1, -1]}, raises: axis-distinct}
  prod:
    include: _totals
    summary: Multiply the elements along axes.
    doc: The product of no elements is 1. The factors are taken in any order, so a partial product may overflow or underflow.
    aliases: [reduce_prod, ReduceProd]
    mirrors: {numpy: numpy.prod, torch: torch.prod, jax: jax.numpy.prod, tensorflow: tf.reduce_prod}
    reference: "numpy:prod"
    types: {T: [bool, real]}
    examples:
      - {given: {x: [[1, 2], [3, 4]], axis: 0}, gives: {y: [3, 8]}}
  mean:
    summary: Average the elements along axes.
    doc: The mean of no elements is NaN. Where one part of a complex mean is not finite, the other may be NaN.
    aliases: [reduce_mean, ReduceMean]
    mirrors: {numpy: numpy.mean, torch: torch.mean, jax: jax.numpy.mean, tensorflow: tf.reduce_mean}
    types: {T: [floating, complex]}
    sizes:
      resnet18: {dims: [8, 512, 7, 7], axis: [2, 3]}
    examples:
      - {given: {x: [[1, 2], [3, 6]], axis: 1}, gives: {y: [1.5, 4.5]}}
  var:
    summary: Take the variance along axes.
    doc: |
      The squared distances from the mean are summed, and divided by their number less `correction`.
      If that divisor is not positive, the result is NaN.
    aliases: [reduce_variance, variance]
    mirrors: {numpy: numpy.var, torch: torch.var, jax: jax.numpy.var, tensorflow: tf.math.reduce_variance}
    departures:
      - "`correction` is 0 by default, as in the Array API standard. PyTorch's is 1."
      - A divisor that is not positive gives NaN, as in the standard. NumPy and PyTorch divide by 0, which may give infinity.
    attrs:
      correction:
        type: float
        default: 0
        require: isfinite(correction)
        message: "correction must be finite, but is {correction}"
        doc: What is taken from the number of elements. With 1, a sample's variance is unbiased.
    signature: [x, axis, correction, keepdims]
    sizes:
      gpt2: {dims: [1, 1024, 768], axis: -1, correction: 0}
    examples:
      - {given: {x: [1, 3]}, gives: {y: 1}}
      - {given: {x: [[1, 3], [5, 5]], axis: 1, correction: 1}, gives: {y: [2, 0]}}
      - {given: {x: [1, 3], correction: 2}, gives: {y: .nan}}
  logsumexp:
    summary: Take the logarithm of the sum of the exponentials along axes.
    doc: Large elements do not overflow. No elements, or nothing but -inf, give -inf; +inf among them gives +inf, unless there is a NaN.
    aliases: [reduce_logsumexp, ReduceLogSumExp]
    mirrors: {torch: torch.logsumexp, jax: jax.nn.logsumexp, tensorflow: tf.reduce_logsumexp}
    sizes:
      gpt2: {dims: [16, 50257], axis: -1}
    examples:
      - {given: {x: [[1000, -.inf], [-.inf, -.inf]], axis: 1}, gives: {y: [1000, -.inf]}}
