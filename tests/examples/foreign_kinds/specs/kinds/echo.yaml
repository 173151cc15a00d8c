format: 1
op: echo
summary: Every type of attribute.
inputs:
  x: {dtype: [float32, float8_e5m2], shape: [rows, columns], doc: Any.}
attrs:
  size: {type: size, default: 2, min: 0, max: 9, doc: A.}
  flag: {type: bool, default: true, doc: A.}
  rate: {type: float, default: null, doc: A.}
  word: {type: str, default: a, choices: [a, b], doc: A.}
  kind: {type: dtype, default: int32, choices: [int32, float32], doc: A.}
  axis: {type: axis, of: x, default: -1, doc: A.}
  axes: {type: axes, of: x, default: null, doc: A.}
  fill: {type: scalar, dtype: kind, default: 3, doc: A.}
  pair: {type: pair, default: [1, 2], doc: A.}
  none: {type: "list[int]", default: [], doc: A.}
  steps: {type: "int | list[int]", count: 2, default: 1, doc: A.}
  ends: {type: "list[float | None]", default: [0.5, null], doc: A.}
  pads: {type: "int | list[pair] | 'same'", count: 2, default: 1, doc: A.}
outputs:
  y: {dtype: dtype(x), shape: [rows, columns], accuracy: exact, doc: The input.}
  filled: {dtype: kind, shape: ["size if rows > 1 else max(size, 1)"], accuracy: exact, doc: The fill.}
gradient: [x]
kernel: {foreign: true}
