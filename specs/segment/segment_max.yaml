include: _segments
op: segment_max
summary: Take the maximum of the rows of each segment.
doc: |
  An empty segment gives -inf, or the lowest integer. A NaN makes its segment's result NaN.
  -0.0 equals 0.0, so of the two either may come out, and a backend may flush a subnormal to zero.

  Tied maxima share the gradient equally. A NaN result passes no gradient.
aliases: [UnsortedSegmentMax]
mirrors: {tensorflow: tf.math.unsorted_segment_max}
departures:
  - An empty segment, or one that holds only -inf, gives -inf. TensorFlow gives the lowest finite number.
  - NaN propagates in every mode. Under XLA, TensorFlow may skip it.

types:
  T: real
outputs:
  output:
    accuracy: rounded

examples:
  - given: {data: [[1, 6], [3, 4], [5, 2]], segment_ids: [1, 0, 1], num_segments: 2}
    gives: {output: [[3, 4], [5, 6]]}
  - doc: NaN propagates, and the last segment is empty.
    given: {data: [.nan, 4.0, 2.0], segment_ids: [0, 0, 1], num_segments: 3}
    gives: {output: [.nan, 2.0, -.inf]}
  - given: {data: [1.0, 2.0, 3.0], segment_ids: [0, 5, 1], num_segments: 2}
    raises: id-in-range
