format: 1
op: quantize
summary: Scale each block of the last axis to the range of an 8-bit dtype, and round to it.
doc: |
  A block's scale is its largest magnitude, divided by the largest number of `dtype`: 127, 448 for
  float8_e4m3fn, or 57344 for float8_e5m2. Its values are divided by that scale, and rounded to the
  nearest. A block of zeros has the scale 0, and gives zeros. `dequantize` undoes it.

  `x` must be finite, and within float32's range. There is no gradient.

types:
  T: floating
inputs:
  x: {dtype: T, shape: [batch..., width], hints: {finite: true}, doc: The values.}
attrs:
  dtype: {type: dtype, default: int8, choices: [int8, float8_e4m3fn, float8_e5m2], doc: The narrow dtype.}
  block: {type: int, default: 128, min: 1, doc: How many neighbours share a scale.}
let:
  blocks: width // block
outputs:
  values: {dtype: dtype, shape: [batch..., width], accuracy: derived, doc: The rounded values.}
  scales: {dtype: float32, shape: [batch..., blocks], accuracy: derived, doc: What to multiply each block by.}
errors:
  whole-blocks:
    require: width % block == 0
    raise: ShapeError
    message: "the last axis has {width} elements, which is not a multiple of block = {block}"
sizes:
  llama: {width: 4096, block: 128}

examples:
  - given: {x: [254, -100.2, 0, 0], block: 2}
    gives: {values: {dtype: int8, data: [127, -50, 0, 0]}, scales: [2, 0]}
  - given: {x: [896, 3], dtype: float8_e4m3fn, block: 2}
    gives: {values: {dtype: float8_e4m3fn, data: [448, 1.5]}, scales: [2]}
  - given: {x: [1, 2, 3]}
    raises: whole-blocks
