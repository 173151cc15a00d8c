include: _labels
op: linear_cross_entropy
summary: The cross-entropy of `x @ weight.T`, without holding all those logits.
doc: |
  The result is that of `cross_entropy(x @ weight.T, labels, ...)`, but the logits are not
  rounded to the inputs' dtype. They are made for a block of tokens at a time, and made again for the
  gradient, so memory does not grow with the product of tokens and classes.

  An ignored label has the loss 0 and adds nothing to a gradient, whatever its row of `x` holds. In
  compiled code any other label outside the classes has the loss NaN.

inputs:
  x: {dtype: T, shape: [tokens, hidden], doc: The last hidden state of each token.}
  weight: {dtype: T, shape: [classes, hidden], hints: {finite: true}, doc: A finite vector for each class.}
  labels: {dtype: integer, shape: [tokens], doc: The right class of each token.}
outputs:
  loss: {dtype: loss_dtype, shape: [tokens], accuracy: derived, nonfinite: any, doc: The loss of each token.}
kernel:
  takes: [x, weight, labels, ignore_index, loss_dtype, label_smoothing]
gradient: [x, weight]
autocast: lower
hints:
  # The reference does hold all the logits.
  where: [tokens * classes <= 1000000]
sizes:
  gpt2: {tokens: 4, hidden: 16, classes: 50257}

examples:
  - given: {x: [[1, 2], [1, 2]], weight: [[2, 0], [0, 1]], labels: [1, -100]}
    gives: {loss: [0.6931472, 0]}
  - given: {x: [[1]], weight: [[1], [2]], labels: [-1]}
    raises: label-in-range
