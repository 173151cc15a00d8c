format: 1
op: gather
summary: Gather slices along an axis by index.
doc: >-
  The dimensions of `indices` after the batch dimensions take the place of `axis`, so a scalar index
  removes it. A variable is read in place along any axis.
aliases: [GatherV2]
mirrors: {tensorflow: tf.gather}
departures:
  - A bad index is an error on every device, and even where the slices are empty.
  - >-
    With a negative `batch_dims` and no `axis`, the axis is the first after the batch dimensions, as
    TensorFlow documents. `tf.gather` counts that number back from the rank of `params` instead.
  - An `axis` of 0 with batch dimensions is an error. `tf.gather` ignores `batch_dims` there.

types:
  T: any

inputs:
  params: {dtype: T, shape: [batch..., outer..., rows, row...], kind: variable, doc: The tensor to read from.}
  indices: {dtype: [int32, int64], shape: [batch..., picks...], doc: Positions along `axis`.}
attrs:
  axis:
    type: int
    default: null
    min: -rank(params)
    max: rank(params) - 1
    require: gather_axis >= batch_rank
    message: "axis is {axis}, which lies among the {batch_rank} batch dimensions"
    doc: The axis to gather along; by default the first after the batch dimensions.
  batch_dims:
    type: int
    default: 0
    min: -rank(indices)
    doc: Leading dimensions that both inputs share. A negative number counts back from the rank of `indices`.
let:
  batch_rank: batch_dims + rank(indices) if batch_dims < 0 else batch_dims
  gather_axis: batch_rank if axis is None else axis + rank(params) if axis < 0 else axis
ranks:
  batch: batch_rank
  outer: gather_axis - batch_rank
outputs:
  output: {dtype: T, shape: [batch..., outer..., picks..., row...], accuracy: exact, doc: A slice for each index.}

errors:
  index-in-range:
    require: 0 <= indices < rows
    raise: OutOfRangeError
    message: "indices{at} = {indices} is not in [0, {rows})"
    compiled: zero

gradient: [params]
kernel:
  takes: [params, indices, gather_axis, batch_rank]

examples:
  - given: {params: [[1, 2, 3], [4, 5, 6]], indices: [2, 0], axis: 1}
    gives: {output: [[3, 1], [6, 4]]}
  - doc: Each batch has its own indices.
    given: {params: [[1, 2, 3], [4, 5, 6]], indices: [2, 0], batch_dims: 1}
    gives: {output: [3, 4]}
  - doc: A negative index does not wrap.
    given: {params: [11, 22, 33, 44], indices: [-1, 2]}
    raises: index-in-range
