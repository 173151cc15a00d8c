format: 1
types:
  T: floating
attrs:
  ignore_index: {type: int, default: -100, doc: A label that has the loss 0 and no gradient. It may be one of the classes.}
  dtype:
    type: dtype
    default: null
    choices: floating
    doc: The dtype of the loss; by default, the inputs'. With float32, a loss of half precision keeps its digits.
  label_smoothing:
    type: float
    default: 0.0
    min: 0
    max: 1
    doc: The share of each target that is spread evenly over all the classes, its label included.
let:
  loss_dtype: T if dtype is None else dtype
errors:
  has-classes:
    require: classes >= 1
    raise: ShapeError
    message: there must be at least one class
  label-in-range:
    require: 0 <= labels < classes or labels == ignore_index
    raise: OutOfRangeError
    message: "labels{at} = {labels} is not in [0, {classes}), and is not ignore_index = {ignore_index}"
    compiled: nan
hints:
  opt_in: {arguments: [dtype, label_smoothing]}
