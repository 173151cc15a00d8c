format: 1
op: searchsorted
summary: Find where each value would go in a sorted sequence.
doc: |
  The result counts the elements below the value, and with `side="right"` the equal ones too. NaN sorts
  above infinity whatever its sign, all NaNs are equal, and -0.0 equals 0.0.
aliases: [LowerBound, UpperBound]
mirrors: {tensorflow: tf.searchsorted}
departures:
  - NaN has a place in the order. TensorFlow's search goes astray when it meets one.
  - A subnormal differs from 0. TensorFlow compares the two as equal.
  - The leading dimensions of both inputs must be equal. TensorFlow asks only for an equal product.

types:
  T: real
inputs:
  sorted_sequence:
    dtype: T
    shape: [batch..., length]
    hints: {sorted: true}
    doc: Sequences that ascend along the last axis. The order is not checked; without it the result is unspecified.
  values: {dtype: T, shape: [batch..., queries], doc: The values to place in each sequence.}
attrs:
  side: {type: str, default: left, choices: [left, right], doc: Whether a value goes before or after those equal to it.}
outputs:
  output: {dtype: int32, shape: [batch..., queries], accuracy: exact, doc: A position for each value.}

examples:
  - given: {sorted_sequence: [1, 3, 3, 8], values: [3, 0, 9]}
    gives: {output: [1, 0, 4]}
  - doc: Each row of values has its own sequence.
    given: {sorted_sequence: [[1, 3, 3], [2, 4, 6]], values: [[3], [3]], side: right}
    gives: {output: [[3], [1]]}
  - given: {sorted_sequence: [[1, 3], [2, 4]], values: [[3]]}
    raises: values-dim-batch
