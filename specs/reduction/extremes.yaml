format: 1
include: _axes
doc: |
  A NaN makes its result NaN. -0.0 equals 0.0, so of the two either may come out, and a backend may flush a subnormal to zero.

  Tied elements share the gradient equally.
types:
  T: [bool, real]
outputs:
  y: {accuracy: rounded}
errors:
  axis-not-empty:
    for: i in axis
    require: dims[i] > 0
    raise: ShapeError
    message: "axis {i} of x is empty, so there is no element to choose"
gradient: [x]
sizes:
  gpt2: {dims: [1024, 768], axis: -1}
ops:
  max:
    summary: Take the greatest element along axes.
    aliases: [amax, reduce_max, ReduceMax]
    mirrors: {numpy: numpy.max, torch: torch.amax, jax: jax.numpy.max, tensorflow: tf.reduce_max}
    reference: "numpy:max"
    examples:
      - {given: {x: [[1, 7], [.nan, 4]], axis: 1}, gives: {y: [7, .nan]}}
      - {given: {x: [[], []], axis: 1}, raises: axis-not-empty}
  min:
    summary: Take the least element along axes.
    aliases: [amin, reduce_min, ReduceMin]
    mirrors: {numpy: numpy.min, torch: torch.amin, jax: jax.numpy.min, tensorflow: tf.reduce_min}
    reference: "numpy:min"
    examples:
      - {given: {x: [[1, 7], [.nan, 4]], axis: 1}, gives: {y: [1, .nan]}}
