format: 1
op: momentum_step
summary: Take one step of gradient descent with momentum, in place, on the active rows.
doc: |
  In each active row, `velocity` becomes `momentum * velocity + grad`, and `param` then moves by
  `-learning_rate * velocity`. The other rows keep their values, as those of an embedding table do
  when a batch has not looked them up.
types:
  T: [float32, float64]
inputs:
  param: {dtype: T, shape: [rows, features], doc: The weights.}
  velocity: {dtype: T, shape: [rows, features], doc: The decayed sum of their earlier gradients.}
  grad: {dtype: T, shape: [rows, features], doc: Their gradient.}
  active: {dtype: bool, shape: [rows], doc: Which rows take the step.}
attrs:
  learning_rate: {type: float, default: 0.01, min: 0, max: 1, doc: The size of the step.}
  momentum: {type: float, default: 0.9, min: 0, max: 1, doc: How much of the velocity is kept.}
outputs:
  new_param: {in_place: param, accuracy: derived, doc: The weights after the step.}
  new_velocity: {in_place: velocity, accuracy: derived, doc: The velocity after the step.}
examples:
  - given:
      param: [[1, 2], [3, 4]]
      velocity: [[2, 0], [1, 1]]
      grad: [[1, 4], [8, 8]]
      active: [true, false]
      learning_rate: 0.25
      momentum: 0.5
    gives: {new_param: [[0.5, 1], [3, 4]], new_velocity: [[2, 4], [1, 1]]}
