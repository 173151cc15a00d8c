format: 1
op: unique
summary: Find the distinct values of a vector, in first-seen order.
doc: |
  Each NaN is its own value. -0.0 equals 0.0, and `y` holds whichever came first. `y` has the length of
  `x`, so that the op compiles; the distinct values are `y[:count]`.
aliases: [UniqueV2]
mirrors: {tensorflow: tf.unique}
departures:
  - "`y` is padded with 0, and `count` is a third output. TensorFlow's `y` has a length that the data decides."
  - A subnormal differs from 0. TensorFlow compares the two as equal.

types:
  T: real
inputs:
  x: {dtype: T, shape: [length], doc: The values.}
outputs:
  y: {dtype: T, shape: [length], accuracy: exact, doc: "The distinct values, padded with 0."}
  idx: {dtype: int32, shape: [length], accuracy: exact, doc: Where each value of `x` stands in `y`.}
  count: {dtype: int32, shape: [], accuracy: exact, doc: The number of distinct values.}

examples:
  - given: {x: [8, 2, 5, 8, 8]}
    gives: {y: [8, 2, 5, 0, 0], idx: [0, 1, 2, 0, 0], count: 3}
  - doc: No NaN equals another.
    given: {x: [.nan, 2.0, .nan, 2.0]}
    gives: {y: [.nan, 2.0, .nan, 0.0], idx: [0, 1, 2, 1], count: 3}
  - given: {x: [[1, 2]]}
    raises: x-rank
