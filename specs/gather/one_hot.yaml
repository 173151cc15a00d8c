format: 1
op: one_hot
summary: Turn each index into a vector with a single one.
doc: >-
  An index outside `[0, depth)` gives a vector of zeros, not an error. `depth` may be more than the
  dtype of `indices` can hold.
aliases: [OneHot]
mirrors: {tensorflow: tf.one_hot}
departures:
  - "`indices` may have any integer dtype."
  - There is no `on_value` or `off_value`; they are one and zero, or true and false.

inputs:
  indices: {dtype: integer, shape: [dims...], doc: Where the ones go.}
attrs:
  depth: {type: size, min: 0, doc: The length of each vector.}
  axis: {type: int, default: -1, min: -1, max: rank(indices), doc: The place of the new axis; -1 is the last.}
  dtype: {type: dtype, default: float32, choices: any, doc: The dtype of the output.}
let:
  new_axis: rank(indices) if axis == -1 else axis
  before: dims[:new_axis]
  after: dims[new_axis:]
outputs:
  output: {dtype: dtype, shape: [before..., depth, after...], accuracy: exact, doc: The vectors.}
kernel:
  takes: [indices, depth, new_axis, dtype]

examples:
  - doc: An index outside the depth gives zeros.
    given: {indices: [2, -1, 0], depth: 3}
    gives: {output: [[0, 0, 1], [0, 0, 0], [1, 0, 0]]}
  - given: {indices: [2, 0], depth: 3, axis: 0, dtype: int32}
    gives: {output: [[0, 1], [0, 0], [1, 0]]}
  - given: {indices: [0], depth: -1}
    raises: depth-range
