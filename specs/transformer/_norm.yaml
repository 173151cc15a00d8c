format: 1
types:
  T: floating
inputs:
  x: {dtype: T, shape: [batch..., features], doc: The rows.}
  scale: {dtype: T, may_be_float32: true, shape: [features], doc: A factor for each feature.}
attrs:
  epsilon:
    type: float
    require: epsilon >= 0 and isfinite(epsilon)
    message: "epsilon must be finite and at least 0, not {epsilon}"
outputs:
  y: {dtype: T, shape: [batch..., features], accuracy: derived, nonfinite: any, doc: The normalized rows.}
autocast: first
sizes:
  gpt2: {features: 768}
  llama: {features: 4096}
