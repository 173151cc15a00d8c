include: _segments
op: segment_mean
summary: Average the rows of each segment. An empty segment gives 0.
doc: A dropped row counts towards neither the sum nor the number of rows, and gets a zero gradient.
mirrors: {tensorflow: tf.math.unsorted_segment_mean}
departures:
  - float16 and bfloat16 are summed and divided in float32, and rounded once. TensorFlow keeps both the sum and the count in the dtype of `data`.
  - Only floating dtypes are taken.

types:
  T: floating
outputs:
  output:
    accuracy: derived

examples:
  - given: {data: [[1.0, 2.0], [3.0, 4.0], [5.0, 8.0]], segment_ids: [2, 0, 2], num_segments: 3}
    gives: {output: [[3.0, 4.0], [0.0, 0.0], [3.0, 5.0]]}
  - doc: A negative id drops its row.
    given: {data: [1.0, 9.0, 2.0], segment_ids: [0, -1, 0], num_segments: 1}
    gives: {output: [1.5]}
  - given: {data: [1.0, 2.0, 3.0], segment_ids: [0, 5, 1], num_segments: 2}
    raises: id-in-range
