format: 1
op: reduce_sum
summary: Add up a tensor along some of its axes.
types:
  T: [floating, int32]
inputs:
  x: {dtype: T, shape: [dims...], doc: The terms.}
attrs:
  axes: {type: "list[int]", doc: The axes to remove. A negative one counts from the end.}
let:
  summed: "[axis if axis >= 0 else axis + rank(x) for axis in axes]"
  kept: "[dims[axis] for axis in range(rank(x)) if axis not in summed]"
outputs:
  total: {dtype: T, shape: [kept...], accuracy: derived, doc: The sums.}
errors:
  axes-exist:
    require: all([-rank(x) <= axis < rank(x) for axis in axes])
    raise: InvalidArgumentError
    message: "a tensor of rank {rank(x)} lacks one of the axes {axes}"
  axes-differ:
    require: len(kept) + len(axes) == rank(x)
    raise: InvalidArgumentError
    message: "the axes {axes} name one axis twice"
gradient: [x]
kernel:
  takes: [x, summed]
examples:
  - given: {x: [[[1, 2], [3, 4]], [[5, 6], [7, 8]]], axes: [0, -1]}
    gives: {total: [14, 22]}
  - given: {x: [[1, 2]], axes: [1, -1]}
    raises: axes-differ
