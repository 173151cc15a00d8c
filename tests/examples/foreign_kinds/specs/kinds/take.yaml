format: 1
op: take
summary: A rule with a mask, and one without.
inputs:
  x: {dtype: float32, kind: variable, shape: [rows], doc: The values.}
  ids: {dtype: int32, shape: [picks], doc: Which ones.}
outputs:
  y: {dtype: float32, shape: [picks], accuracy: exact, doc: The result.}
errors:
  not-negative: {require: ids >= 0, raise: OutOfRangeError, message: negative, compiled: zero}
  not-past: {require: ids < rows, raise: OutOfRangeError, message: past, compiled: unspecified}
gradient: [x]
kernel: {foreign: true, on_host: true}
