inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
outputs:
  y: {dtype: T, shape: [dims...], doc: The result for each element.}
