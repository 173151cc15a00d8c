format: 1
op: cholesky
summary: Factor each symmetric positive definite matrix into a lower triangular one and its transpose.
doc: The gradient is symmetric, as the matrix is.
types:
  T: [float32, float64]
inputs:
  a: {dtype: T, shape: [batch..., n, n], hints: {matrix: positive-definite}, doc: The matrices. They must be symmetric and positive definite.}
outputs:
  lower: {dtype: T, shape: [batch..., n, n], accuracy: derived, doc: "The factors, with positive diagonals."}
gradient: [a]
examples:
  - given: {a: [[4, 2], [2, 10]]}
    gives: {lower: [[2, 0], [1, 3]]}
