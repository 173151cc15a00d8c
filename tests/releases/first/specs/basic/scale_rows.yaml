# yaml-language-server: $schema=../schema.json
format: 1
op: scale_rows
summary: Multiply each row of a matrix by its own factor.

types:
  T: [float32, float64]
inputs:
  x: {dtype: T, shape: [rows, columns], doc: The matrix.}
  factors: {dtype: T, shape: [rows], doc: A factor for each row.}
outputs:
  y: {dtype: T, shape: [rows, columns], accuracy: rounded, doc: The scaled matrix.}

errors:
  factor-not-negative:
    require: factors >= 0
    raise: InvalidArgumentError
    message: "factors{at} = {factors} is not at least 0"
    compiled: unspecified

gradient: [x, factors]

examples:
  - given: {x: [[1.0, 2.0], [3.0, 4.0]], factors: [10.0, 0.5]}
    gives: {y: [[10.0, 20.0], [1.5, 2.0]]}
  - given: {x: [[1.0, 2.0]], factors: [-1.0]}
    raises: factor-not-negative
