include: [_mask]
op: merge_dedup_data
summary: Rebuild deduplication data from the two vectors that it was split into.
doc: |
  It needs no engine. The mask does not list the nesting, so a new embedding core starts wherever an
  integer leaf follows a float one, as in the engine's data.
mirrors: {tensorflow: MergeDedupData}
departures:
  - The result is nested by embedding core, and its leaves are uint32 and float32 whatever came in.

inputs:
  integer_tensor: {dtype: [int32, int64, uint32, uint64], shape: [integer_count], doc: The integer leaves in order.}
  float_tensor: {dtype: [float16, bfloat16, float32], shape: [float_count], doc: The float leaves in order.}
signature: [integer_tensor, float_tensor, tuple_mask, integer_type, float_type, config]
outputs:
  output: {kind: nested, accuracy: exact, doc: "For each embedding core, a tuple of uint32 and float32 vectors."}

errors:
  dtypes-match:
    require: dtype(integer_tensor) == integer_type and dtype(float_tensor) == float_type
    raise: DTypeError
    message: "the tensors hold {dtype(integer_tensor)} and {dtype(float_tensor)}, but integer_type and float_type are {integer_type} and {float_type}"
  lengths-match:
    require: integer_count == integers and float_count == floats
    raise: ShapeError
    message: "the tensors hold {integer_count} integers and {float_count} floats, but tuple_mask lists {integers} and {floats}"
  integer-fits:
    require: fits(integer_tensor, uint32)
    raise: OutOfRangeError
    message: "integer_tensor{at} = {integer_tensor} does not fit uint32"
    compiled: unspecified
kernel:
  takes: [integer_tensor, float_tensor, kinds, lengths]

examples:
  - given:
      integer_tensor: {dtype: int32, data: [7, 9, 8]}
      float_tensor: {dtype: float32, data: [0.5, 2.0, 4.0]}
      tuple_mask: [[0, 2], [1, 1], [0, 1], [1, 2]]
      integer_type: int32
      float_type: float32
    gives:
      output:
        - [{dtype: uint32, data: [7, 9]}, {dtype: float32, data: [0.5]}]
        - [{dtype: uint32, data: [8]}, {dtype: float32, data: [2.0, 4.0]}]
  - given:
      integer_tensor: {dtype: int32, data: [7]}
      float_tensor: {dtype: float32, data: [0.5]}
      tuple_mask: [[0, 2], [1, 1]]
      integer_type: int32
      float_type: float32
    raises: lengths-match
