format: 1
op: top_k
summary: Find the k largest values along the last axis, largest first.
doc: NaN sorts above infinity whatever its sign, -0.0 equals 0.0, and a tie goes to the lower index.
aliases: [TopKV2, tf.nn.top_k]
mirrors: {tensorflow: tf.math.top_k}
departures:
  - NaN has a place in the order. TensorFlow's result depends on where the NaN stands.
  - A subnormal differs from 0. TensorFlow compares the two as equal.
  - The result is always sorted, and the indices are always int32.

types:
  T: real
inputs:
  input: {dtype: T, shape: [batch..., length], doc: The values.}
attrs:
  k: {type: size, default: 1, min: 0, doc: How many to find.}
outputs:
  values: {dtype: T, shape: [batch..., k], accuracy: exact, doc: The largest values.}
  indices: {dtype: int32, shape: [batch..., k], accuracy: exact, doc: Their positions.}
errors:
  enough-values:
    require: k <= length
    raise: InvalidArgumentError
    message: "k is {k}, but the last axis has only {length} values"

gradient: [input]

examples:
  - doc: Of equal values the earlier comes first.
    given: {input: [[1, 7, 3, 7], [4, 4, 4, 5]], k: 2}
    gives: {values: [[7, 7], [5, 4]], indices: [[1, 3], [3, 0]]}
  - given: {input: [1.0, .inf, .nan], k: 2}
    gives: {values: [.nan, .inf], indices: [2, 1]}
  - given: {input: [1, 2], k: 3}
    raises: enough-values
