format: 1
inputs:
  data: {dtype: T, shape: [items..., row...], doc: The rows to reduce.}
  segment_ids: {dtype: [int32, int64], shape: [items...], doc: "Each row's segment, in any order. A row with a negative id is dropped."}
attrs:
  num_segments: {type: size, min: 0, doc: The number of segments.}
outputs:
  output: {dtype: T, shape: [num_segments, row...], doc: A row for each segment.}
errors:
  id-in-range:
    require: segment_ids < num_segments
    raise: OutOfRangeError
    message: "segment_ids{at} = {segment_ids} is not below num_segments, {num_segments}"
    compiled: drop
gradient: [data]
