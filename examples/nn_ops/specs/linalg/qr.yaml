format: 1
op: qr
summary: Factor each matrix into an orthonormal one and an upper triangular one.
doc: |
  A column of `q` may change sign together with its row of `r`, so no one result is the right one.
types:
  T: [float32, float64]
inputs:
  a: {dtype: T, shape: [batch..., rows, columns], hints: {finite: true}, doc: The matrices. They must be finite.}
let:
  inner: min(rows, columns)
outputs:
  q: {dtype: T, shape: [batch..., rows, inner], accuracy: {property: is_qr}, doc: Matrices with orthonormal columns.}
  r: {dtype: T, shape: [batch..., inner, columns], accuracy: {property: is_qr}, doc: Upper triangular matrices.}
examples:
  - given: {a: [[3, 1], [4, 2]]}
    gives: {q: [[0.6, -0.8], [0.8, 0.6]], r: [[5, 2.2], [0, 0.4]]}
