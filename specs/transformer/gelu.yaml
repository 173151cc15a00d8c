format: 1
op: gelu
summary: Weight each element by the share of a normal distribution that lies below it.
doc: |
  The result is `x * (1 + erf(x / sqrt(2))) / 2`. With `approximate`, the `erf` is
  `tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3))`, which GPT-2 was trained with.
mirrors: {torch: torch.nn.functional.gelu, jax: jax.nn.gelu, tensorflow: tf.nn.gelu}
departures:
  - The exact form is the default, as in PyTorch and TensorFlow. In `jax.nn` the tanh form is.

types:
  T: floating
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
attrs:
  approximate: {type: bool, default: false, doc: Whether to use the tanh form.}
outputs:
  y: {dtype: T, shape: [dims...], accuracy: derived, nonfinite: any, doc: The weighted values.}
gradient: [x]

examples:
  - given: {x: [-20, 0, 1, 20]}
    gives: {y: [0, 0, 0.8413447, 20]}
  - given: {x: [1], approximate: true}
    gives: {y: [0.841192]}
