include: _norm
op: layer_norm
summary: Centre each row, divide it by its standard deviation, and scale and shift it.
doc: |
  The result is `(x - mean) / sqrt(variance + epsilon) * scale + bias`, over the last axis. The variance
  is the mean square of the centred row, so a large common offset costs it no digits.
mirrors: {torch: torch.nn.functional.layer_norm}

inputs:
  bias: {dtype: T, may_be_float32: true, shape: [features], doc: A shift for each feature.}
attrs:
  epsilon: {default: 1e-5, doc: Added to the variance.}
signature: [x, scale, bias, epsilon]
gradient: [x, scale, bias]

examples:
  - given: {x: [[1001, 1003], [7, 7]], scale: [2, 6], bias: [0, 1], epsilon: 3.0}
    gives: {y: [[-1, 4], [0, 1]]}
  - given: {x: [1, 2], scale: [1, 1], bias: [0, 0], epsilon: -1.0}
    raises: epsilon-valid
