include: _logits
op: ctc_loss
summary: The negative log-probability of each label sequence under CTC.
doc: |
  An alignment gives each frame a class, and spells the labels once repeats are merged and blanks
  dropped. The loss sums over all of them, and is never below 0. An example with no alignment has
  the loss +inf and a zero gradient: it has too few frames, or -inf logits mask what it needs, as a
  frame of nothing but -inf does.

  A NaN or +inf logit, of any class, leaves its frame without probabilities. That example's loss is
  NaN, with or without an alignment, and so is the gradient in all its frames. Frames past an
  example's length have no effect and a zero gradient, whatever they hold.

  In compiled code an example with a bad label or length has the loss NaN and a zero gradient. No
  example affects another.
aliases: [CTCLoss]
mirrors: {tensorflow: tf.nn.ctc_loss}
departures:
  - Labels are dense. A `SparseTensor` is refused.
  - With no alignment the loss is +inf. For dense labels TensorFlow gives a large finite number.
  - A logit of -inf masks its class. For dense labels TensorFlow gives NaN.
  - A label that is the blank or outside the alphabet is an error, as is a length out of range.
  - "`unique` changes nothing. In TensorFlow it selects another way to compute the gradient."

inputs:
  labels: {dtype: [int32, int64], shape: [batch, length], doc: Dense labels. Those past an example's length are ignored.}
  label_length: {dtype: [int32, int64], shape: [batch], doc: The number of labels of each example.}
  unique: {dtype: [int32, int64], shape: [batch, length], list: true, min_count: 0, count: 2, optional: true, doc: What `ctc_unique_labels` gives. It changes no result.}
signature: [labels, logits, label_length, logit_length, logits_time_major, unique, blank_index]
outputs:
  loss: {dtype: T, shape: [batch], accuracy: {terms: 2 * frames + classes + 8}, doc: The loss of each example.}

errors:
  logit-length-in-range: {compiled: nan}
  label-length-in-range:
    require: 0 <= label_length <= length
    raise: OutOfRangeError
    message: "label_length{at} = {label_length} is not in [0, {length}]"
    compiled: nan
  label-in-alphabet:
    require: 0 <= labels < classes or position(labels, 1) >= label_length[:, None]
    raise: OutOfRangeError
    message: "labels{at} = {labels} is not in [0, {classes})"
    compiled: nan
  label-not-blank:
    require: labels != blank or position(labels, 1) >= label_length[:, None]
    raise: InvalidArgumentError
    message: "labels{at} = {labels} is the blank"
    compiled: nan

gradient: [logits]
hints:
  # Every kernel loops over the frames, and keeps a state for each frame, example and label.
  where: [frames <= 2400, frames * batch * length <= 1000000]
kernel:
  takes: [labels, logits, label_length, logit_length, logits_time_major, blank]

examples:
  - doc: Three of the nine paths through two even frames spell the label, so the loss is log 3.
    given: {labels: [[1]], logits: [[[0.0, 0.0, 0.0]], [[0.0, 0.0, 0.0]]], label_length: [1], logit_length: [2]}
    gives: {loss: [1.098612]}
  - doc: A repeated label needs a blank in between, and so a third frame.
    given: {labels: [[1, 1]], logits: [[[0.0, 0.0, 0.0]], [[0.0, 0.0, 0.0]]], label_length: [2], logit_length: [2]}
    gives: {loss: [.inf]}
  - given: {labels: [[5]], logits: [[[0.0, 0.0, 0.0]], [[0.0, 0.0, 0.0]]], label_length: [1], logit_length: [2]}
    raises: label-in-alphabet
