format: 1
op: resource_gather
summary: Gather rows of a variable by index.
doc: A variable is read in place; the table is never copied.
mirrors: {tensorflow: ResourceGather}
departures:
  - With `batch_dims`, an index past its own batch's rows is an error. The raw op reads the next batch.

types:
  T: any

inputs:
  resource: {dtype: T, shape: [batch..., rows, row...], kind: variable, doc: The table.}
  indices: {dtype: [int32, int64], shape: [batch..., picks...], doc: The rows to read.}
attrs:
  dtype: {type: dtype, default: null, doc: The dtype that the variable must hold.}
  batch_dims: {type: int, default: 0, min: 0, doc: Leading dimensions that both inputs share.}
  validate_indices: {type: bool, default: true, doc: "Accepted and ignored: indices are always checked."}
ranks:
  batch: batch_dims
outputs:
  output: {dtype: T, shape: [batch..., picks..., row...], accuracy: exact, doc: A row for each index.}

errors:
  dtype-matches:
    require: dtype is None or dtype == T
    raise: DTypeError
    message: "dtype is {dtype}, but the variable holds {T}"
  index-in-range:
    require: 0 <= indices < rows
    raise: OutOfRangeError
    message: "indices{at} = {indices} is not in [0, {rows})"
    compiled: zero

gradient: [resource]
kernel:
  takes: [resource, indices, batch_dims]

examples:
  - given: {resource: [[1, 2], [3, 4]], indices: [1, 1, 0]}
    gives: {output: [[3, 4], [3, 4], [1, 2]]}
  - doc: Each batch has its own rows.
    given: {resource: [[10, 11, 12], [20, 21, 22]], indices: [[2, 0], [1, 1]], batch_dims: 1}
    gives: {output: [[12, 10], [21, 21]]}
  - doc: A negative index does not wrap.
    given: {resource: [11, 22, 33, 44], indices: [-1, 2]}
    raises: index-in-range
