format: 1
doc: Of a tie the first is found, and -0.0 equals 0.0. A NaN beats every number.
departures:
  - The axis is the last by default, and cannot be None. NumPy and PyTorch search the flattened tensor by default.
  - The indices are int32, as are those of `top_k`.
types:
  T: [bool, real]
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
attrs:
  axis: {type: axis, of: x, default: -1, doc: The axis to search.}
  keepdims: {type: bool, default: false, doc: "Whether that axis stays, with size 1."}
let:
  kept: "[1 if i == axis else n for i, n in enumerate(dims) if keepdims or i != axis]"
outputs:
  indices: {dtype: int32, shape: [kept...], accuracy: exact, doc: The positions along the axis.}
errors:
  axis-not-empty:
    require: dims[axis] > 0
    raise: ShapeError
    message: "axis {axis} of x is empty, so there is no element to choose"
ops:
  argmax:
    summary: Find the position of the greatest element along an axis.
    aliases: [ArgMax]
    mirrors: {numpy: numpy.argmax, torch: torch.argmax, jax: jax.numpy.argmax, tensorflow: tf.argmax}
    reference: "numpy:argmax"
    sizes:
      gpt2: {dims: [16, 50257], axis: -1}
    examples:
      - {given: {x: [[1, 7, 7], [9, .nan, .nan]]}, gives: {indices: [1, 1]}}
      - {given: {x: [[], []]}, raises: axis-not-empty}
  argmin:
    summary: Find the position of the least element along an axis.
    aliases: [ArgMin]
    mirrors: {numpy: numpy.argmin, torch: torch.argmin, jax: jax.numpy.argmin, tensorflow: tf.argmin}
    reference: "numpy:argmin"
    examples:
      - {given: {x: [[7, 1, 1], [0, 3, .nan]]}, gives: {indices: [1, 2]}}
