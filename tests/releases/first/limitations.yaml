format: 1
limitations:
  - {op: split_sign, backend: numpy, kind: empty, message: no values, reason: The kernel needs a value.}
