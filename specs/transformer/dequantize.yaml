format: 1
op: dequantize
summary: Multiply each block of 8-bit values by its scale.
doc: It undoes `quantize`. The length of a block follows from the shapes.

types:
  Q: [int8, float8_e4m3fn, float8_e5m2]
inputs:
  values: {dtype: Q, shape: [batch..., width], doc: The rounded values.}
  scales: {dtype: float32, shape: [batch..., blocks], doc: What to multiply each block by.}
attrs:
  dtype: {type: dtype, default: float32, choices: floating, doc: The dtype of the result.}
let:
  block: width // max(blocks, 1)
outputs:
  x: {dtype: dtype, shape: [batch..., width], accuracy: derived, doc: The products.}
errors:
  whole-blocks:
    require: blocks * block == width and blocks <= width
    raise: ShapeError
    message: "the {width} values along the last axis cannot be shared evenly by {blocks} scales"
gradient: [scales]
sizes:
  llama: {width: 4096, blocks: 32}

examples:
  - given: {values: {dtype: int8, data: [127, -50, 0, 3]}, scales: [2, 0.5]}
    gives: {x: [254, -100, 0, 1.5]}
  - given: {values: {dtype: int8, data: [1, 2, 3]}, scales: [1, 1]}
    raises: whole-blocks
