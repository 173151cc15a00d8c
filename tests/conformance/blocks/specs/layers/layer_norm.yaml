format: 1
op: layer_norm
summary: Centre each row, divide it by its deviation, and scale and shift it.
types:
  T: floating
inputs:
  x: {dtype: T, shape: [batch..., features], doc: The rows.}
  scale: {dtype: T, shape: [features], doc: A factor for each feature.}
  bias: {dtype: T, shape: [features], doc: A shift for each feature.}
outputs:
  y: {dtype: T, shape: [batch..., features], accuracy: derived, nonfinite: any, doc: The normalized rows.}
errors:
  has-features: {require: features >= 1, raise: ShapeError, message: a row must not be empty}
gradient: [x, scale, bias]
