format: 1
op: ctc_unique_labels
summary: Find the distinct labels of each row, and each label's place among them.
doc: The result can be passed as `unique` to `tf.nn.ctc_loss`. A label of 0 is a value like any other.
mirrors: {tensorflow: tf.nn.ctc_unique_labels}
departures:
  - An empty batch keeps its shape.
  - A label that does not fit `y` is an error. TensorFlow wraps it.

inputs:
  labels: {dtype: integer, shape: [batch, length], doc: One sequence of labels a row.}
outputs:
  y: {dtype: int64, shape: [batch, length], accuracy: exact, doc: "Each row's distinct labels in first-seen order, padded with 0."}
  idx: {dtype: int32, shape: [batch, length], accuracy: exact, doc: Where each label stands in its row of `y`.}

errors:
  label-fits:
    require: fits(labels, int64)
    raise: OutOfRangeError
    message: "labels{at} = {labels} does not fit y's dtype, {int64}"
    compiled: unspecified

examples:
  - given: {labels: [[3, 0, 4, 3]]}
    gives: {y: [[3, 0, 4, 0]], idx: [[0, 1, 2, 0]]}
  - given: {labels: [[7, 7, 7], [-1, 5, -1]]}
    gives: {y: [[7, 0, 0], [-1, 5, 0]], idx: [[0, 0, 0], [0, 1, 0]]}
