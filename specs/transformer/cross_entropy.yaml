include: _labels
op: cross_entropy
summary: The negative log-probability of each label, under the softmax of its logits.
doc: |
  A logit of -inf masks its class, and a label of that class has the loss +inf. An ignored label has
  the loss 0 and a zero gradient, whatever its logits hold.

  In compiled code any other label outside the classes has the loss NaN and a zero gradient.
mirrors: {torch: torch.nn.functional.cross_entropy, tensorflow: tf.nn.sparse_softmax_cross_entropy_with_logits}
departures:
  - The classes are the last axis. In PyTorch they are the second.
  - There is a loss for each label. PyTorch takes their mean by default.

inputs:
  logits: {dtype: T, shape: [batch..., classes], doc: Unnormalized log-probabilities.}
  labels: {dtype: integer, shape: [batch...], doc: The right class of each row.}
outputs:
  loss: {dtype: T, shape: [batch...], accuracy: derived, nonfinite: any, doc: The loss of each label.}
gradient: [logits]

examples:
  - doc: One of two equal classes has the loss log 2.
    given: {logits: [[3, 3], [0, -.inf], [1, 2]], labels: [0, 0, -100]}
    gives: {loss: [0.6931472, 0, 0]}
  - given: {logits: [[1, 2]], labels: [2]}
    raises: label-in-range
