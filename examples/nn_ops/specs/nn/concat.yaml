format: 1
op: concat
summary: Join tensors along an axis.
types:
  T: any
inputs:
  values:
    dtype: T
    list: true
    shape: [before..., length, after...]
    each: [length]
    doc: The tensors, whose shapes may differ only along `axis`.
attrs:
  axis:
    type: int
    default: 0
    min: -rank(values[0])
    max: rank(values[0]) - 1
    doc: The axis to join along. A negative one counts from the end.
ranks:
  before: axis if axis >= 0 else axis + rank(values[0])
outputs:
  joined: {dtype: T, shape: [before..., sum(length), after...], accuracy: exact, doc: The tensors in order.}
gradient: [values]
kernel:
  paths:
    numpy: "numpy:concatenate"
    jax: "jax.numpy:concatenate"
    tensorflow: "tensorflow:concat"
examples:
  - given: {values: [[1, 2], [3]]}
    gives: {joined: [1, 2, 3]}
  - given: {values: [[[1], [2]], [[3, 4], [5, 6]]], axis: -1}
    gives: {joined: [[1, 3, 4], [2, 5, 6]]}
  - given: {values: [[[1], [2]], [[3, 4], [5, 6]]]}
    raises: values-dim-after
