format: 1
op: swiglu
summary: Gate one tensor by the SiLU of another.
doc: The result is `gate * sigmoid(gate) * up`.

types:
  T: floating
inputs:
  gate: {dtype: T, shape: [dims...], doc: What goes through the SiLU.}
  up: {dtype: T, shape: [dims...], doc: What is gated.}
outputs:
  y: {dtype: T, shape: [dims...], accuracy: derived, nonfinite: any, doc: The gated values.}
gradient: [gate, up]

examples:
  - given: {gate: [-1000, 0, 1, 1000], up: [5, 5, 2, 2]}
    gives: {y: [0, 0, 1.462117, 2000]}
