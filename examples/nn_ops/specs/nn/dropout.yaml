format: 1
op: dropout
summary: Set a random share of the elements to zero, and scale up the rest.
doc: |
  Each element is dropped with probability `rate`, and is otherwise divided by `1 - rate`. Each backend has its
  own random numbers.
types:
  T: floating
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
attrs:
  rate:
    type: float
    default: 0.5
    require: 0 <= rate <= 0.99
    message: "rate must be from 0 to 0.99, not {rate}"
    doc: The probability that an element is dropped.
  seed: {type: int, default: 0, min: 0, max: 2147483647, doc: Decides which elements are dropped.}
outputs:
  y: {dtype: T, shape: [dims...], accuracy: {property: is_dropout}, doc: The kept values and the zeros.}
examples:
  - given: {x: [1, 2, 3, 4]}
    gives: {y: [2, 0, 0, 8]}
