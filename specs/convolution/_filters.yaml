include: _images
inputs:
  filters: {dtype: T, hints: {finite: true}}
  bias: {dtype: T, optional: true, doc: What is added to each feature.}
ranks:
  taps: rank(x) - 2
errors:
  has-taps:
    require: all([k >= 1 for k in taps])
    raise: ShapeError
    message: "the spatial axes {taps} of filters must not be empty"
gradient: [x, filters, bias]
autocast: lower
