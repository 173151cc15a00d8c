format: 1
op: split_sign
summary: Give each value's size, and whether it is below zero.
inputs:
  x: {dtype: [int32, float32], shape: [length], hints: {min: -9, max: 9, finite: true}, doc: The values.}
outputs:
  size: {dtype: dtype(x), shape: [length], accuracy: rounded, doc: The absolute values.}
  below: {dtype: bool, shape: [length], accuracy: opaque, doc: Where a value is below zero.}
examples:
  - given: {x: [[1]]}
    raises: x-rank
