format: 1
op: total
summary: An optional list, and so a call with no tensors.
inputs:
  terms: {dtype: float32, list: true, optional: true, shape: [2], doc: The terms.}
outputs:
  y: {dtype: float32, shape: [2], accuracy: derived, doc: Their sum.}
gradient: [terms]
kernel: {foreign: true}
