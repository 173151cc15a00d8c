format: 1
op: matmul
summary: Multiply two batches of matrices.
doc: |
  The batch dimensions broadcast against each other. Vectors are not promoted to matrices.
types:
  T: floating
inputs:
  a: {dtype: T, shape: [a_batch..., rows, inner], doc: The left matrices.}
  b: {dtype: T, shape: [b_batch..., inner, columns], doc: The right matrices.}
let:
  batch: broadcast(a_batch, b_batch)
outputs:
  product: {dtype: T, shape: [batch..., rows, columns], accuracy: derived, doc: The products.}
errors:
  batches-broadcast:
    require: broadcastable(a_batch, b_batch)
    raise: ShapeError
    message: "the batch dimensions {a_batch} of a do not broadcast with {b_batch} of b"
gradient: [a, b]
examples:
  - given: {a: [[1, 2], [3, 4]], b: [[1], [10]]}
    gives: {product: [[21], [43]]}
  - given: {a: [[[1, 2]], [[3, 4]]], b: [[0, 1], [1, 0]]}
    gives: {product: [[[2, 1]], [[4, 3]]]}
  - given: {a: [[[1]], [[2]]], b: [[[1]], [[2]], [[3]]]}
    raises: batches-broadcast
