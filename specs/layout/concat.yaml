format: 1
op: concat
summary: Join tensors along an axis.
aliases: [cat, concatenate]
mirrors: {numpy: np.concat, torch: torch.cat}
departures:
  - The tensors must have one dtype, and `axis` cannot be None.
reference: "numpy:concatenate"

types: {T: any}
inputs:
  arrays:
    dtype: T
    list: true
    shape: [before..., length, after...]
    each: [length]
    doc: The tensors, whose shapes may differ only along `axis`.
attrs:
  axis: {type: axis, of: arrays, default: 0, doc: The axis to join along.}
ranks:
  before: axis
outputs:
  y: {dtype: T, shape: [before..., sum(length), after...], accuracy: exact, doc: The tensors in order.}
gradient: [arrays]
sizes:
  densenet: {before: [1], length: [64, 32, 32], after: [28, 28], axis: 1}

examples:
  - {given: {arrays: [[1, 2], [3]]}, gives: {y: [1, 2, 3]}}
  - {given: {arrays: [[[1], [2]], [[3, 4], [5, 6]]], axis: -1}, gives: {y: [[1, 3, 4], [2, 5, 6]]}}
  - {given: {arrays: [[[1], [2]], [[3, 4], [5, 6]]]}, raises: arrays-dim-after}
