format: 1
op: nonzero
summary: List the positions of the elements that are not zero.
doc: |
  NaN and subnormals are not zero, and `-0.0` is.
types:
  T: any
inputs:
  x: {dtype: T, shape: [dims...], doc: The tensor to search.}
data_dependent: [count]
outputs:
  indices: {dtype: int64, shape: [count, rank(x)], accuracy: exact, doc: "One position a row, in row-major order."}
errors:
  has-an-axis:
    require: rank(x) >= 1
    raise: ShapeError
    message: "x must have an axis, since a scalar has no position"
kernel:
  paths: {numpy: "numpy:argwhere"}
examples:
  - given: {x: [[0, 7], [5, 0]]}
    gives: {indices: [[0, 1], [1, 0]]}
  - given: {x: [-0.0, .nan, 0.0, 1e-45]}
    gives: {indices: [[1], [3]]}
  - given: {x: 1}
    raises: has-an-axis
