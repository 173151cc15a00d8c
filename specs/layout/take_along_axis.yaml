format: 1
op: take_along_axis
summary: Pick one element along an axis for each index.
doc: >-
  For matrices and the last axis, `y[i, j]` is `x[i, indices[i, j]]`. The two inputs have the same rank,
  and broadcast against each other on every axis but `axis`.
aliases: [GatherElements, take_along_dim]
mirrors: {numpy: np.take_along_axis, torch: torch.take_along_dim}
departures:
  - A negative index is an error, as in `gather`. In the Array API standard it counts from the end.

types: {T: any}
inputs:
  x: {dtype: T, shape: [before..., length, after...], doc: The tensor to read from.}
  indices: {dtype: [int32, int64], shape: [outer..., picks, inner...], doc: Positions along `axis`.}
attrs:
  axis: {type: axis, of: indices, default: -1, doc: The axis to pick along.}
ranks:
  before: axis
  outer: axis
  inner: rank(x) - 1 - axis
outputs:
  y:
    dtype: T
    shape: ["broadcast(before, outer)...", picks, "broadcast(after, inner)..."]
    accuracy: exact
    doc: An element for each index.
errors:
  broadcasts:
    require: broadcastable(before, outer) and broadcastable(after, inner)
    raise: ShapeError
    message: "apart from axis {axis}, x {shape(x)} and indices {shape(indices)} must broadcast together"
  index-in-range:
    require: 0 <= indices < length
    raise: OutOfRangeError
    message: "indices{at} = {indices} is not in [0, {length})"
    compiled: zero
gradient: [x]
sizes:
  gpt2-labels: {before: [8], outer: [8], length: 50257, picks: 1, after: [], inner: [], axis: 1}
  mae-patches: {before: [2], outer: [2], length: 196, picks: 49, after: [768], inner: [1], axis: 1}

examples:
  - {given: {x: [[1, 2, 3], [4, 5, 6]], indices: [[2, 2], [0, 1]]}, gives: {y: [[3, 3], [4, 5]]}}
  - doc: One row of indices serves every row of `x`.
    given: {x: [[1, 2, 3], [4, 5, 6]], indices: [[2, 0]]}
    gives: {y: [[3, 1], [6, 4]]}
  - {given: {x: [1, 2, 3], indices: [-1]}, raises: index-in-range}
