format: 1
op: quantize
summary: Scale each row to the range of a narrow dtype, and round to it.
inputs:
  x: {dtype: [bfloat16, float32], shape: [rows, width], hints: {finite: true}, doc: The rows.}
attrs:
  to: {type: dtype, default: int8, choices: [int8, float8_e4m3fn, float8_e5m2], doc: The narrow dtype.}
outputs:
  values: {dtype: to, shape: [rows, width], accuracy: derived, doc: The rounded values.}
  scales: {dtype: float32, shape: [rows], accuracy: derived, doc: What to multiply each row by.}
