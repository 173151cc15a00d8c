format: 1
op: gather_nd
summary: Gather slices by tuples of indices.
doc: >-
  Each tuple indexes the first `depth` dimensions after the batch dimensions, and an empty tuple takes
  all of them. A tuple is bad if any of its coordinates is. Of a variable, only the rows
  that the tuples reach into are read.
aliases: [GatherNd]
mirrors: {tensorflow: tf.gather_nd}
departures:
  - A bad index is an error on every device, and even where the slices are empty.
  - Tuples may be longer than 7, and `params` may be a scalar or have empty slices.

types:
  T: any

inputs:
  params: {dtype: T, shape: [batch..., indexed..., row...], kind: variable, doc: The tensor to read from.}
  indices: {dtype: [int32, int64], shape: [batch..., picks..., depth], doc: "Index tuples, along the last axis."}
attrs:
  batch_dims: {type: int, default: 0, min: 0, doc: Leading dimensions that both inputs share.}
ranks:
  batch: batch_dims
  indexed: depth
outputs:
  output: {dtype: T, shape: [batch..., picks..., row...], accuracy: exact, doc: A slice for each tuple.}

errors:
  index-in-range:
    require: 0 <= indices < indexed
    raise: OutOfRangeError
    message: "indices{at} = {indices} is outside the indexed dimensions {indexed}"
    compiled: zero

gradient: [params]

examples:
  - given: {params: [[1, 2], [3, 4]], indices: [[1, 0], [0, 1]]}
    gives: {output: [3, 2]}
  - doc: A shorter tuple takes a slice.
    given: {params: [[1, 2], [3, 4]], indices: [[1]]}
    gives: {output: [[3, 4]]}
  - doc: A coordinate does not run over into the next row.
    given: {params: [[1, 2], [3, 4]], indices: [[0, 2]]}
    raises: index-in-range
