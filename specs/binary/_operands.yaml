format: 1
types: {T: real}
inputs:
  x1: {dtype: T, shape: [dims1...], doc: The first operand.}
  x2: {dtype: T, shape: [dims2...], doc: "The second operand, which broadcasts with the first."}
let: {dims: "broadcast(dims1, dims2)"}
outputs:
  y: {dtype: T, shape: [dims...], accuracy: rounded, doc: The result.}
errors:
  shapes-broadcast:
    require: broadcastable(dims1, dims2)
    raise: ShapeError
    message: "x1 of shape {dims1} does not broadcast with x2 of shape {dims2}"
