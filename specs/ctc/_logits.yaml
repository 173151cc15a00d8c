format: 1
types:
  T: floating
inputs:
  logits:
    dtype: T
    shape: {if: logits_time_major, then: [frames, batch, classes], else: [batch, frames, classes]}
    doc: Unnormalized log-probabilities. -inf masks a class.
  logit_length: {dtype: [int32, int64], shape: [batch], doc: The number of frames of each example.}
attrs:
  logits_time_major: {type: bool, default: true, doc: Whether frames are the first axis of `logits`.}
  blank_index: {type: int, default: 0, doc: The class that is the blank. A negative number counts from the end.}
let:
  blank: blank_index + classes if blank_index < 0 else blank_index
errors:
  blank-in-range:
    require: -classes <= blank_index < classes
    raise: InvalidArgumentError
    message: "blank_index is {blank_index}, but there are {classes} classes"
  logit-length-in-range:
    require: 0 <= logit_length <= frames
    raise: OutOfRangeError
    message: "logit_length{at} = {logit_length} is not in [0, {frames}]"
    compiled: unspecified
