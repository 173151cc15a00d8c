include: _norm
op: rms_norm
summary: Divide each row by its root mean square, and scale it.
doc: |
  The result is `x / sqrt(mean(x ** 2) + epsilon) * scale`, over the last axis. Half precision is
  squared in float32, so float16 cannot overflow.
mirrors: {torch: torch.nn.functional.rms_norm}
departures:
  - "`epsilon` is 1e-6 by default. PyTorch's depends on the dtype."

attrs:
  epsilon: {default: 1e-6, doc: "Added to the mean square, so that a row of zeros stays zero."}
gradient: [x, scale]

examples:
  - given: {x: [[1, -1], [0, 0]], scale: [2, 6], epsilon: 3.0}
    gives: {y: [[1, -3], [0, 0]]}
  - given: {x: {dtype: float16, data: [1024, -1024]}, scale: {dtype: float16, data: [1, 2]}}
    gives: {y: {dtype: float16, data: [1, -2]}}
  - doc: Weights may stay in float32 beside half precision, as in mixed-precision training.
    given: {x: {dtype: bfloat16, data: [3, -3]}, scale: {dtype: float32, data: [1, 2]}}
    gives: {y: {dtype: bfloat16, data: [1, -2]}}
  - given: {x: [1, 2], scale: [1], epsilon: 1.0}
    raises: scale-dim-features
