include: _labels
op: cross_entropy
summary: The negative log-probability of each label, under the softmax of its logits.
doc: |
  A logit of -inf masks its class, and a label of that class has the loss +inf. An ignored label has
  the loss 0 and a zero gradient, whatever its logits hold.

  With `label_smoothing` e, the loss is `1 - e` times the label's, plus e times the mean loss of all the
  classes, as in PyTorch. Then any logit of -inf makes it +inf.

  In compiled code any other label outside the classes has the loss NaN and a zero gradient.
mirrors: {torch: torch.nn.functional.cross_entropy, tensorflow: tf.nn.sparse_softmax_cross_entropy_with_logits}
departures:
  - The classes are the last axis. In PyTorch they are the second.
  - There is a loss for each label. PyTorch takes their mean by default.

inputs:
  logits: {dtype: T, shape: [batch..., classes], doc: Unnormalized log-probabilities.}
  labels: {dtype: integer, shape: [batch...], doc: The right class of each row.}
outputs:
  loss: {dtype: loss_dtype, shape: [batch...], accuracy: derived, nonfinite: any, doc: The loss of each label.}
kernel:
  takes: [logits, labels, ignore_index, loss_dtype, label_smoothing]
gradient: [logits]

examples:
  - doc: One of two equal classes has the loss log 2.
    given: {logits: [[3, 3], [0, -.inf], [1, 2]], labels: [0, 0, -100]}
    gives: {loss: [0.6931472, 0, 0]}
  - doc: The probabilities are 1/4 and 3/4, and the targets 0.1 and 0.9.
    given: {logits: [[0, 1.0986123]], labels: [1], label_smoothing: 0.2}
    gives: {loss: [0.3975433]}
  - given: {logits: {dtype: bfloat16, data: [[3, 3]]}, labels: [0], dtype: float32}
    gives: {loss: {dtype: float32, data: [0.6931472]}}
  - given: {logits: [[1, 2]], labels: [2]}
    raises: label-in-range
