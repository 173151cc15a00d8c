format: 1
op: gelu
summary: Weight each element by the normal distribution's share below it.
types:
  T: floating
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
outputs:
  y: {dtype: T, shape: [dims...], accuracy: derived, nonfinite: any, doc: The weighted values.}
gradient: [x]
