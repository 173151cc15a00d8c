format: 1
op: rfft
summary: The discrete Fourier transform of real signals, without its negative frequencies.
types:
  T: [float32, float64]
inputs:
  x: {dtype: T, shape: [batch..., length], hints: {finite: true}, doc: The signals. They must be finite.}
outputs:
  y:
    dtype: complex64 if T == float32 else complex128
    shape: [batch..., length // 2 + 1]
    accuracy: derived
    doc: The spectra, which are not scaled.
errors:
  has-samples:
    require: length >= 1
    raise: ShapeError
    message: a signal needs at least one sample
gradient: [x]
examples:
  - given: {x: [2, 1, 0, 1]}
    gives: {y: [4, 2, 0]}
  - given: {x: []}
    raises: has-samples
