format: 1
op: prelu
summary: Scale each negative element by the slope of its channel.
types:
  T: [float32, float64]
inputs:
  x: {dtype: T, shape: [batch..., channels], doc: The values.}
  slope: {dtype: T, shape: [channels], doc: The factor for each channel's negative values.}
outputs:
  y: {dtype: T, shape: [batch..., channels], accuracy: rounded, doc: The result.}
gradient: [x, slope]
kernel:
  foreign: true
  takes: [x, slope, prod(batch), channels]
examples:
  - given: {x: [[1.0, -2.0], [-4.0, 3.0]], slope: [0.5, 0.25]}
    gives: {y: [[1.0, -0.5], [-2.0, 3.0]]}
