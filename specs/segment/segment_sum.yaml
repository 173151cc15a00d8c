include: _segments
op: segment_sum
summary: Sum the rows of each segment. An empty segment gives 0.
doc: Integer sums wrap around in the dtype of `data`. A dropped row gets a zero gradient.
aliases: [UnsortedSegmentSum]
mirrors: {tensorflow: tf.math.unsorted_segment_sum}
departures:
  - float16 and bfloat16 are summed in float32 and rounded once. TensorFlow rounds after each term, so 1,000 bfloat16 ones sum to 256.
  - In compiled code a row whose id is too high gets a zero gradient. Under XLA, TensorFlow gives it the last segment's.

types:
  T: numeric
outputs:
  output:
    accuracy: derived

examples:
  - given: {data: [[1, 2], [3, 4], [5, 6]], segment_ids: [2, 0, 2], num_segments: 3}
    gives: {output: [[3, 4], [0, 0], [6, 8]]}
  - doc: A negative id drops its row.
    given: {data: [1, 2, 4], segment_ids: [0, -1, 0], num_segments: 1}
    gives: {output: [5]}
  - given: {data: [1.0, 2.0, 3.0], segment_ids: [0, 5, 1], num_segments: 2}
    raises: id-in-range
