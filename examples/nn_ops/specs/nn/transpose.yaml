format: 1
op: transpose
summary: Reorder the axes of a tensor.
types:
  T: any
inputs:
  x: {dtype: T, shape: [dims...], doc: The tensor.}
attrs:
  perm: {type: "list[int]", doc: "For each axis of the result, the axis of `x` that it is."}
let:
  reordered: "[dims[axis] for axis in perm]"
outputs:
  y: {dtype: T, shape: [reordered...], accuracy: exact, doc: The tensor with its axes in the new order.}
errors:
  is-permutation:
    require: sorted(perm) == range(rank(x))
    raise: InvalidArgumentError
    message: "perm must name each of the {rank(x)} axes once, but is {perm}"
gradient: [x]
kernel:
  paths: {numpy: "numpy:transpose", jax: "jax.numpy:transpose"}
examples:
  - given: {x: [[1, 2, 3], [4, 5, 6]], perm: [1, 0]}
    gives: {y: [[1, 4], [2, 5], [3, 6]]}
  - given: {x: [[1, 2]], perm: [0, 0]}
    raises: is-permutation
