format: 1
op: exp
summary: Raise e to the power of each element.
types:
  T: floating
inputs:
  x: {dtype: T, shape: [dims...], doc: The exponents.}
outputs:
  # Past 88.4, XLA's float32 polynomial is used outside its range, and is up to 5.3 ULPs off.
  y: {dtype: T, shape: [dims...], accuracy: {ulps: 6}, doc: The powers.}
gradient: [x]
examples:
  - given: {x: [0, 1, -20, -.inf]}
    gives: {y: [1, 2.718282, 2.061154e-9, 0]}
