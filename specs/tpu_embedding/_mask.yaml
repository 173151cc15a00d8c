# An op that is told how deduplication data is laid out.
include: [_config, _optional_config]

attrs:
  tuple_mask:
    type: object
    require: is_mask(tuple_mask)
    message: tuple_mask must be an integer array or a serialized TensorProto whose rows are (0 or 1, length)
    doc: |
      A row for each leaf: 0 for integers or 1 for floats, then its length. An array or a serialized
      `TensorProto`. `opspec.tpu_embedding.tuple_mask` makes one.
  integer_type: {type: dtype, choices: [int32, int64, uint32, uint64], doc: The dtype of `integer_tensor`.}
  float_type: {type: dtype, choices: [float16, bfloat16, float32], doc: The dtype of `float_tensor`.}
queries:
  is_mask: {takes: [object], returns: bool, doc: Whether a value is a tuple mask.}
  mask_column: {takes: [object, int], returns: "list[int]", doc: A column of a tuple mask.}
let:
  kinds: mask_column(tuple_mask, 0)
  lengths: mask_column(tuple_mask, 1)
  floats: sum(kinds[k] * lengths[k] for k in range(len(kinds)))
  integers: sum(lengths) - floats
