format: 1
op: matmul
summary: Multiply two batches of matrices.
doc: |
  The batch dimensions broadcast against each other. Products and sums have at least float32's
  precision on every device, whatever the framework's default is there.
aliases: [BatchMatMulV2]
mirrors: {torch: torch.matmul, jax: jax.numpy.matmul, tensorflow: tf.matmul}
departures:
  - A vector is refused, as in TensorFlow. PyTorch and JAX take it as a matrix of one row or column.
  - By default JAX multiplies float32 in bfloat16 on a TPU, and JAX and TensorFlow in TensorFloat-32 on a GPU.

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
autocast: lower
gradient: [a, b]
sizes:
  gpt2: {rows: 128, inner: 768, columns: 768}

examples:
  - given: {a: [[1, 2], [3, 4]], b: [[1], [10]]}
    gives: {product: [[21], [43]]}
  - given: {a: [[[1, 2]], [[3, 4]]], b: [[0, 1], [1, 0]]}
    gives: {product: [[[2, 1]], [[4, 3]]]}
  - given: {a: [[[1]], [[2]]], b: [[[1]], [[2]], [[3]]]}
    raises: batches-broadcast
