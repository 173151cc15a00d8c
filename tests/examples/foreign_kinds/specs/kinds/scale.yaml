format: 1
op: scale
summary: A kernel on each backend's own tensors, and a gradient by one input alone.
inputs:
  x: {dtype: float32, shape: [rows], doc: The values.}
  factor: {dtype: float32, shape: [rows], doc: The factors.}
outputs:
  y: {dtype: float32, shape: [rows], accuracy: rounded, doc: The products.}
gradient: [x]
kernel: {foreign: true}
