format: 1
op: rms_norm
summary: Divide each row by its root mean square, and scale it.
doc: |
  The result is `x / sqrt(mean(x ** 2) + epsilon) * scale`, with the mean over the last axis.

  Half precision is squared in float32, so float16 cannot overflow. In the other dtypes the sum of a row's
  squares must be finite: below 3e38, or 1e308 in float64.
types:
  T: floating
inputs:
  x: {dtype: T, shape: [batch..., features], doc: The rows.}
  scale: {dtype: T, shape: [features], doc: A factor for each feature.}
attrs:
  epsilon:
    type: float
    default: 1e-5
    require: epsilon > 0 and isfinite(epsilon)
    message: "epsilon must be positive and finite, not {epsilon}"
    doc: Added to the mean square, so that a row of zeros stays zero.
outputs:
  y:
    dtype: T
    shape: [batch..., features]
    accuracy: derived
    doc: The normalized rows.
gradient: [x, scale]
examples:
  - given: {x: [[1, -1], [0, 0]], scale: [2, 6], epsilon: 3.0}
    gives: {y: [[1, -3], [0, 0]]}
  - given: {x: {dtype: float16, data: [1024, -1024]}, scale: {dtype: float16, data: [1, 2]}}
    gives: {y: {dtype: float16, data: [1, -2]}}
  - given: {x: [1, 2], scale: [1, 1], epsilon: 0.0}
    raises: epsilon-valid
