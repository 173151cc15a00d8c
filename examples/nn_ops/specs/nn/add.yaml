format: 1
op: add
summary: Add two tensors, whose dtypes and shapes may differ.
doc: |
  Both are converted to the dtype that they promote to, and broadcast. Integers wrap.
types:
  X: [int8, uint8, int32, floating]
  Y: [int8, uint8, int32, floating]
inputs:
  x: {dtype: X, shape: [x_dims...], doc: The first terms.}
  y: {dtype: Y, shape: [y_dims...], doc: The second terms.}
let:
  dims: broadcast(x_dims, y_dims)
  promoted: result_type(x, y)
outputs:
  z: {dtype: promoted, shape: [dims...], accuracy: rounded, doc: The sums.}
errors:
  shapes-broadcast:
    require: broadcastable(x_dims, y_dims)
    raise: ShapeError
    message: "x of shape {x_dims} does not broadcast with y of shape {y_dims}"
gradient: [x, y]
kernel:
  takes: [x, y, promoted]
examples:
  - given: {x: {dtype: int8, data: [-100, 100]}, y: {dtype: uint8, data: 200}}
    gives: {z: {dtype: int16, data: [100, 300]}}
  - given: {x: {dtype: int32, data: [[1], [2]]}, y: {dtype: float16, data: [0.5, 8]}}
    gives: {z: {dtype: float16, data: [[1.5, 9], [2.5, 10]]}}
  - given: {x: [1, 2], y: [1, 2, 3]}
    raises: shapes-broadcast
