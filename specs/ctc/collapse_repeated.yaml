format: 1
op: collapse_repeated
summary: Merge each run of equal labels into one.
doc: Labels past a sequence's length are ignored. A label of 0 is a value like any other.
mirrors: {tensorflow: tf.nn.collapse_repeated}
departures:
  - The result keeps the width of `labels`. TensorFlow cuts it to the longest merged sequence.
  - "`length` is int32. TensorFlow gives it the dtype of `seq_length`."
  - A length that is negative or past the width is an error.

types:
  T: integer
inputs:
  labels: {dtype: T, shape: [batch, width], doc: One sequence a row.}
  seq_length: {dtype: [int32, int64], shape: [batch], doc: The length of each sequence.}
outputs:
  labels: {dtype: T, shape: [batch, width], accuracy: exact, doc: "The merged sequences, padded with 0."}
  length: {dtype: int32, shape: [batch], accuracy: exact, doc: Their lengths.}

errors:
  length-in-range:
    require: 0 <= seq_length <= width
    raise: OutOfRangeError
    message: "seq_length{at} = {seq_length} is not in [0, {width}]"
    compiled: unspecified

examples:
  - given: {labels: [[1, 1, 2, 2, 1], [3, 3, 0, 4, 4]], seq_length: [5, 3]}
    gives: {labels: [[1, 2, 1, 0, 0], [3, 0, 0, 0, 0]], length: [3, 2]}
  - given: {labels: [[1, 1]], seq_length: [3]}
    raises: length-in-range
