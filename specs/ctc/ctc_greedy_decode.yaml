include: _logits
op: ctc_greedy_decode
summary: Decode each example by its best class in every frame.
doc: |
  Repeats are merged first and blanks dropped after, so a blank keeps two equal labels apart.

  NaN counts as greater than +inf, and a tie goes to the lower class: a frame's first NaN wins it,
  and makes `neg_sum_logits` NaN. JAX and TensorFlow may compare a subnormal logit as 0. Frames past
  an example's length have no effect, whatever they hold. No output passes a gradient.
aliases: [CTCGreedyDecoder]
mirrors: {tensorflow: tf.nn.ctc_greedy_decoder}
departures:
  - "`decoded` is dense and int32, and `neg_sum_logits` a vector. TensorFlow gives a `SparseTensor` and a column."
  - The blank is class 0 by default, as in `ctc_loss`. In TensorFlow's decoder it is the last class.
  - NaN is the greatest logit. TensorFlow passes over it unless it is a frame's first.
  - A negative length is an error.

attrs:
  merge_repeated: {type: bool, default: true, doc: Whether a class that repeats in consecutive frames is emitted once.}
outputs:
  decoded: {dtype: int32, shape: [batch, frames], accuracy: exact, doc: "The labels, padded with -1."}
  length: {dtype: int32, shape: [batch], accuracy: exact, doc: The number of labels of each example.}
  neg_sum_logits: {dtype: T, shape: [batch], accuracy: derived, doc: Minus the sum of each frame's greatest logit.}

kernel:
  takes: [logits, logit_length, logits_time_major, blank, merge_repeated]

examples:
  - doc: The best classes are 1, 1, the blank and 1.
    given: {logits: [[[0.0, 2.0], [0.0, 1.0], [3.0, 0.0], [0.0, 1.0]]], logit_length: [4], logits_time_major: false}
    gives: {decoded: [[1, 1, -1, -1]], length: [2], neg_sum_logits: [-7.0]}
  - given: {logits: [[[0.0, 2.0]], [[0.0, 1.0]]], logit_length: [2], merge_repeated: false}
    gives: {decoded: [[1, 1]], length: [2], neg_sum_logits: [-3.0]}
  - given: {logits: [[[0.0, 2.0]]], logit_length: [2]}
    raises: logit-length-in-range
