# The dtype of a sum or a product.
format: 1
types:
  T: [bool, numeric]
outputs:
  y:
    dtype: int32 if T in [bool, int8, int16] else uint32 if T in [uint8, uint16] else T
    doc: The result. Bools and signed integers of under 32 bits give int32, and unsigned ones uint32. Integers wrap.
departures:
  - Narrow integers are widened to 32 bits, which every backend has. NumPy and PyTorch widen to 64.
