format: 1
inputs:
  tensor: {dtype: T, shape: [indexed..., row...], doc: The tensor to start from. It is not modified.}
  indices: {dtype: [int32, int64], shape: [picks..., depth], doc: "Index tuples, along the last axis."}
  updates: {dtype: T, shape: [picks..., row...], doc: A slice for each tuple.}
ranks:
  indexed: depth
outputs:
  output: {dtype: T, shape: [indexed..., row...], doc: The updated copy of `tensor`.}
errors:
  index-in-range:
    require: 0 <= indices < indexed
    raise: OutOfRangeError
    message: "indices{at} = {indices} is outside the indexed dimensions {indexed}"
    compiled: drop
gradient: [tensor, updates]
