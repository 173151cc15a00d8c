include: [_mask]
op: split_dedup_data
summary: Join the leaves of deduplication data into one vector of integers and one of floats.
doc: It needs no engine. A float is rounded to `float_type`.
mirrors: {tensorflow: SplitDedupData}
departures:
  - The mask has a row for each leaf of a nested tuple, and each leaf is checked against it.

inputs:
  input: {kind: nested, doc: Nested tuples of uint32 and float32 vectors.}
signature: [input, integer_type, float_type, tuple_mask, config]
let:
  parts: leaves(input)
outputs:
  integer_tensor: {dtype: integer_type, shape: [integers], accuracy: exact, doc: The integer leaves in order.}
  float_tensor: {dtype: float_type, shape: [floats], accuracy: rounded, doc: The float leaves in order.}

errors:
  row-per-leaf:
    require: len(parts) == len(kinds)
    raise: InvalidArgumentError
    message: "input has {len(parts)} leaves, but tuple_mask has {len(kinds)} rows"
  leaf-dtype:
    for: i in range(len(kinds))
    require: dtype(parts[i]) == (float32 if kinds[i] == 1 else uint32)
    raise: DTypeError
    message: "leaf {i} has dtype {dtype(parts[i])}, but by tuple_mask it must be {float32 if kinds[i] == 1 else uint32}"
  leaf-shape:
    for: i in range(len(kinds))
    require: shape(parts[i]) == [lengths[i]]
    raise: ShapeError
    message: "leaf {i} has shape {shape(parts[i])}, but by tuple_mask it is a vector of {lengths[i]}"
  integer-fits:
    for: i in range(len(kinds))
    when: kinds[i] == 0 and integer_type == int32
    require: fits(parts[i], int32)
    raise: OutOfRangeError
    message: "leaf {i} holds {parts[i]}, which does not fit int32"
    compiled: unspecified
kernel:
  takes: [parts, kinds, integer_type, float_type]

examples:
  - doc: Two embedding cores, each with a leaf of indices and one of weights.
    given:
      input:
        - [{dtype: uint32, data: [7, 9]}, {dtype: float32, data: [0.5]}]
        - [{dtype: uint32, data: [8]}, {dtype: float32, data: [2.0, 4.0]}]
      integer_type: int32
      float_type: float32
      tuple_mask: [[0, 2], [1, 1], [0, 1], [1, 2]]
    gives: {integer_tensor: [7, 9, 8], float_tensor: [0.5, 2.0, 4.0]}
  - given: {input: [[{dtype: uint32, data: [7, 9]}]], integer_type: uint32, float_type: float32, tuple_mask: [[0, 3]]}
    raises: leaf-shape
