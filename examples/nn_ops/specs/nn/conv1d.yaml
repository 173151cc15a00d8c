format: 1
op: conv1d
summary: Slide filters along a padded signal.
doc: |
  As in every neural-network library, the filters are not flipped: this is a cross-correlation.

  The padding is real zeros, so an infinite tap that falls on it gives NaN.
types:
  T: floating
inputs:
  x: {dtype: T, shape: [batch, width, channels], doc: The signals.}
  filters: {dtype: T, shape: [taps, channels, features], doc: One filter for each feature.}
attrs:
  stride: {type: int, default: 1, min: 1, doc: The step between windows.}
  padding: {type: int, default: 0, min: 0, doc: How many zeros to add at each end of a signal.}
let:
  padded_width: width + 2 * padding
  windows: (padded_width - taps) // stride + 1
outputs:
  y:
    dtype: T
    shape: [batch, windows, features]
    accuracy: derived
    doc: Each filter's response in each window.
errors:
  filter-fits:
    require: 1 <= taps <= padded_width
    raise: ShapeError
    message: "a filter must have from 1 to {padded_width} taps, the padded width, not {taps}"
gradient: [x, filters]
examples:
  - given: {x: [[[1], [2], [3], [4]]], filters: [[[1]], [[10]]]}
    gives: {y: [[[21], [32], [43]]]}
  - given: {x: [[[1], [2], [3], [4]]], filters: [[[1]], [[10]]], stride: 2, padding: 1}
    gives: {y: [[[10], [32], [4]]]}
  - given: {x: [[[1]]], filters: [[[1]], [[10]]]}
    raises: filter-fits
