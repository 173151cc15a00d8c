format: 1
op: where
summary: Choose each element from one of two tensors.
doc: |
  The three inputs broadcast against each other. An element that is not chosen has no effect, even if it is NaN.
types:
  T: any
inputs:
  condition: {dtype: bool, shape: [condition_dims...], doc: Where to choose `x`.}
  x: {dtype: T, shape: [x_dims...], doc: The elements where `condition` is true.}
  y: {dtype: T, shape: [y_dims...], doc: The elements where it is false.}
let:
  value_dims: broadcast(x_dims, y_dims)
  dims: broadcast(condition_dims, value_dims)
outputs:
  chosen: {dtype: T, shape: [dims...], accuracy: exact, doc: The chosen elements.}
errors:
  values-broadcast:
    require: broadcastable(x_dims, y_dims)
    raise: ShapeError
    message: "x of shape {x_dims} does not broadcast with y of shape {y_dims}"
  condition-broadcasts:
    require: broadcastable(condition_dims, value_dims)
    raise: ShapeError
    message: "condition of shape {condition_dims} does not broadcast with values of shape {value_dims}"
gradient: [x, y]
examples:
  - given: {condition: [true, false, true], x: [1, 2, 3], y: 0}
    gives: {chosen: [1, 0, 3]}
  - given: {condition: [[true], [false]], x: [1, 2], y: [[3], [4]]}
    gives: {chosen: [[1, 2], [4, 4]]}
  - given: {condition: [true, false, true], x: [1, 2], y: 0}
    raises: condition-broadcasts
kernel:
  paths: {numpy: "numpy:where"}
