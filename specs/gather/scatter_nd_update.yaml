include: _scatter_nd
op: scatter_nd_update
summary: Replace slices in a copy of a tensor.
doc: >-
  Of several updates to one place the last in row-major order wins, on every device, and only it gets
  a gradient. Each tuple indexes the first `depth` dimensions; an empty tuple replaces the whole tensor.
aliases: [TensorScatterUpdate]
mirrors: {tensorflow: tf.tensor_scatter_nd_update}
departures:
  - TensorFlow leaves the order of duplicates open, and gives each of them a gradient.
  - A bad index is an error on every device, and even where the slices are empty.
  - Tuples may be empty or longer than 7, and `tensor` may be a scalar or have empty slices.
  - Indices of rank 1 are one tuple, as in `gather_nd`.

types:
  T: any
outputs:
  output: {accuracy: exact}

examples:
  - doc: The last duplicate wins.
    given: {tensor: [1, 1, 1], indices: [[2], [0], [2]], updates: [10, 20, 30]}
    gives: {output: [20, 1, 30]}
  - given: {tensor: [[1, 2], [3, 4]], indices: [[1, 0]], updates: [9]}
    gives: {output: [[1, 2], [9, 4]]}
  - given: {tensor: [1, 1, 1], indices: [[3]], updates: [10]}
    raises: index-in-range
