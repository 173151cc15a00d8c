include: _scatter_nd
op: scatter_nd_add
summary: Add slices into a copy of a tensor.
doc: >-
  Updates to one place add up, and integers wrap around. Each tuple indexes the first `depth`
  dimensions; an empty tuple adds to the whole tensor.
aliases: [TensorScatterAdd]
mirrors: {tensorflow: tf.tensor_scatter_nd_add}
departures:
  - float16 and bfloat16 are summed in float32 and rounded once.
  - A bad index is an error on every device, and even where the slices are empty.
  - Tuples may be empty or longer than 7, and `tensor` may be a scalar or have empty slices.
  - Indices of rank 1 are one tuple, as in `gather_nd`.

types:
  T: numeric
outputs:
  output:
    accuracy: derived

examples:
  - doc: Duplicates add up.
    given: {tensor: [1, 1, 1], indices: [[2], [0], [2]], updates: [10, 20, 30]}
    gives: {output: [21, 1, 41]}
  - given: {tensor: [[1, 2], [3, 4]], indices: [[1]], updates: [[10, 20]]}
    gives: {output: [[1, 2], [13, 24]]}
  - given: {tensor: [1, 1, 1], indices: [[-1]], updates: [10]}
    raises: index-in-range
