format: 1
op: pad
summary: Add a border to each axis.
doc: |
  With `constant` the border holds `value`. With `edge` it repeats the nearest element. With `wrap` the axis
  goes on from its other end, and with `reflect` it turns back at each end, whose element is not repeated.

  A border may be wider than its axis: `wrap` and `reflect` then go round again.
aliases: [MirrorPad, replicate, circular]
mirrors: {numpy: np.pad}
departures:
  - "`widths` has a pair for every axis, and `value` is one number."

types: {T: any}
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
attrs:
  widths: {type: "list[pair]", count: rank(x), min: 0, doc: How many elements to add before and after each axis.}
  mode: {type: str, choices: [constant, reflect, edge, wrap], default: constant, doc: What fills the border.}
  value: {type: scalar, dtype: T, default: 0, doc: The constant. The other modes ignore it.}
let:
  padded: "[w[0] + n + w[1] for n, w in zip(dims, widths)]"
outputs:
  y: {dtype: T, shape: [padded...], accuracy: exact, doc: The padded copy of `x`.}
errors:
  has-source:
    when: mode != 'constant'
    require: "all([w[0] + w[1] == 0 or n > 0 for n, w in zip(dims, widths)])"
    raise: ShapeError
    message: "x has shape {dims}, and only a constant can pad an empty axis"
gradient: [x]
sizes:
  cyclegan: {dims: [1, 3, 128, 128], widths: [[0, 0], [0, 0], [3, 3], [3, 3]], mode: reflect}
  whisper: {dims: [1, 16000], widths: [[0, 0], [200, 200]], mode: reflect}

examples:
  - {given: {x: [[1, 2]], widths: [[1, 0], [0, 1]], value: 9}, gives: {y: [[9, 9, 9], [1, 2, 9]]}}
  - {given: {x: [1, 2, 3], widths: [[2, 1]], mode: edge}, gives: {y: [1, 1, 1, 2, 3, 3]}}
  - {given: {x: [1, 2, 3], widths: [[1, 5]], mode: reflect}, gives: {y: [2, 1, 2, 3, 2, 1, 2, 3, 2]}}
  - {given: {x: [1, 2, 3], widths: [[4, 1]], mode: wrap}, gives: {y: [3, 1, 2, 3, 1, 2, 3, 1]}}
  - {given: {x: [], widths: [[1, 0]], mode: edge}, raises: has-source}
