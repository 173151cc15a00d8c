format: 1
op: where
summary: Choose each element from one of two tensors.
doc: The three inputs broadcast. An element that is not chosen has no effect, even if it is NaN, and its gradient is 0.
aliases: [select, SelectV2]
mirrors: {torch: torch.where, jax: jax.numpy.where, tensorflow: tf.where}

types: {T: any}
inputs:
  condition: {dtype: bool, shape: [condition_dims...], doc: Where to choose `x1`.}
  x1: {dtype: T, shape: [dims1...], doc: The elements where `condition` is true.}
  x2: {dtype: T, shape: [dims2...], doc: The elements where it is false.}
let: {dims: "broadcast(condition_dims, dims1, dims2)"}
outputs:
  y: {dtype: T, shape: [dims...], accuracy: exact, doc: The chosen elements.}
errors:
  shapes-broadcast:
    require: broadcastable(condition_dims, dims1, dims2)
    raise: ShapeError
    message: "condition of shape {condition_dims}, x1 of shape {dims1} and x2 of shape {dims2} do not broadcast"
gradient: [x1, x2]
reference: "numpy:where"
sizes:
  gpt2: {condition_dims: [256, 256], dims1: [1, 12, 256, 256], dims2: []}

examples:
  - {given: {condition: [[true], [false]], x1: [1, 2], x2: 0}, gives: {y: [[1, 2], [0, 0]]}}
  - {given: {condition: [true, false, true], x1: [1, 2], x2: 0}, raises: shapes-broadcast}
