format: 1
op: adam_step
summary: Take one step of AdamW, writing the parameter and both moments in place.
doc: |
  `exp_avg` becomes `betas[0] * exp_avg + (1 - betas[0]) * grad`, and `exp_avg_sq` likewise with `betas[1]`
  and `grad ** 2`. Let m and v be those, each divided by 1 less its beta to the power of `step`. Then `param`
  becomes `param * (1 - lr * weight_decay) - lr * m / (sqrt(v) + eps)`. The decay never reaches the moments.

  Start with moments of zeros and a `step` of 1. The step is a tensor or a number, so compiled code can count it.
aliases: [AdamW, Adam]
mirrors: {torch: torch.optim.AdamW}
departures:
  - The caller counts the steps, and `step` is not written. There is no `amsgrad` and no `maximize`.
  - Half precision is computed in float32 and rounded once, as with PyTorch's `fused=True`.

types: {T: floating}
inputs:
  param: {dtype: T, shape: [dims...], doc: The weights.}
  grad: {dtype: T, shape: [dims...], doc: Their gradient.}
  exp_avg: {dtype: T, shape: [dims...], doc: The running mean of the gradient.}
  exp_avg_sq: {dtype: T, shape: [dims...], hints: {min: 0}, doc: The running mean of its square.}
  step: {dtype: [int32, int64], shape: [], hints: {min: 1, max: 12}, doc: "The number of this step, from 1."}
attrs:
  lr: {type: float, default: 1e-3, min: 0, doc: The learning rate.}
  betas:
    type: "list[float]"
    count: 2
    default: [0.9, 0.999]
    min: 0
    require: max(betas) < 1
    message: "each of betas must be below 1, but they are {betas}"
    doc: How much of each moment is kept.
  eps: {type: float, default: 1e-8, min: 0, doc: Keeps the divisor from 0.}
  weight_decay: {type: float, default: 1e-2, min: 0, doc: "How fast the weights shrink, for each unit of `lr`."}
outputs:
  new_param: {in_place: param, accuracy: derived, nonfinite: any, doc: The weights after the step.}
  new_exp_avg: {in_place: exp_avg, accuracy: derived, nonfinite: any, doc: The first moment after it.}
  new_exp_avg_sq: {in_place: exp_avg_sq, accuracy: derived, doc: The second moment after it.}
errors:
  finite-rates:
    require: isfinite(lr) and isfinite(eps) and isfinite(weight_decay)
    raise: InvalidArgumentError
    message: "lr, eps and weight_decay must be finite, but are {lr}, {eps} and {weight_decay}"
  step-from-one:
    require: step >= 1
    raise: OutOfRangeError
    message: "step is {step}, but the first step is 1"
    compiled: unspecified
sizes:
  resnet-filters: {dims: [64, 64, 3, 3]}

examples:
  - doc: The first step moves each weight by `lr`, against its gradient's sign.
    given:
      {param: [1, 1], grad: [2, -4], exp_avg: [0, 0], exp_avg_sq: [0, 0], step: 1,
       lr: 0.25, betas: [0.5, 0.75], eps: 0, weight_decay: 0}
    gives: {new_param: [0.75, 1.25], new_exp_avg: [1, -2], new_exp_avg_sq: [1, 4]}
  - doc: Without a gradient the weights only decay.
    given: {param: [8], grad: [0], exp_avg: [0], exp_avg_sq: [0], step: 100000, lr: 0.5, weight_decay: 0.5}
    gives: {new_param: [6], new_exp_avg: [0], new_exp_avg_sq: [0]}
  - {given: {param: [1], grad: [1], exp_avg: [0], exp_avg_sq: [0], step: 0}, raises: step-from-one}
