format: 1
doc: |
  The sort is stable: equal elements keep their order, also when it descends.
  NaN sorts above infinity whatever its sign, all NaNs are equal, and -0.0 equals 0.0.
types:
  T: [bool, real]
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
attrs:
  axis: {type: axis, of: x, default: -1, doc: The axis to sort along.}
  descending: {type: bool, default: false, doc: Whether the greatest comes first.}
ops:
  sort:
    summary: Sort the elements along an axis.
    mirrors: {numpy: numpy.sort, torch: torch.sort, jax: jax.numpy.sort, tensorflow: tf.sort}
    outputs:
      y: {dtype: T, shape: [dims...], accuracy: exact, doc: The values in order.}
    gradient: [x]
    examples:
      - {given: {x: [3, .nan, 1, .inf]}, gives: {y: [1, 3, .inf, .nan]}}
      - {given: {x: [[1, 4], [3, 2]], axis: 0, descending: true}, gives: {y: [[3, 4], [1, 2]]}}
  argsort:
    summary: Find the positions that sort the elements along an axis.
    mirrors: {numpy: numpy.argsort, torch: torch.argsort, jax: jax.numpy.argsort, tensorflow: tf.argsort}
    departures:
      - The indices are int32, as are those of `top_k`.
    outputs:
      indices: {dtype: int32, shape: [dims...], accuracy: exact, doc: Where each element of the sorted tensor stands in `x`.}
    sizes:
      gpt2: {dims: [4, 50257], axis: -1, descending: true}
    examples:
      - {given: {x: [5, 2, 5, 1]}, gives: {indices: [3, 1, 0, 2]}}
      - {given: {x: [5, 2, 5, 1], descending: true}, gives: {indices: [0, 2, 1, 3]}}
