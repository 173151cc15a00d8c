format: 1
op: solve
summary: Solve systems of linear equations.
types:
  T: [float32, float64]
inputs:
  a: {dtype: T, shape: [batch..., n, n], hints: {matrix: well-conditioned}, doc: The coefficients. They must be invertible.}
  b: {dtype: T, shape: [batch..., n, columns], hints: {finite: true}, doc: A right-hand side in each column. They must be finite.}
outputs:
  x: {dtype: T, shape: [batch..., n, columns], accuracy: derived, doc: "The solutions of `a @ x = b`."}
gradient: [a, b]
examples:
  - given: {a: [[0, 2], [4, 1]], b: [[6], [7]]}
    gives: {x: [[1], [3]]}
