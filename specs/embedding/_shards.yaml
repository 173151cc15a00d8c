# A table that may come in shards, and the ids to look up in it.
format: 1

inputs:
  params:
    dtype: T
    shape: [shard_rows, row...]
    kind: variable
    sharded: true
    list: or-single
    each: [shard_rows]
    doc: The table, or its shards in order.
  ids: {dtype: [int32, int64], doc: The rows to read.}
attrs:
  max_unique_ids:
    type: int
    default: null
    min: 0
    doc: The most distinct ids that you expect. Devices that share a table then exchange each row once. It never changes the result, even if it is too low.
let:
  shards: len(params)
  rows: sum(shard_rows)

errors:
  shard-sizes:
    doc: The shards share the rows evenly, and the first ones take the remainder.
    for: i in range(shards)
    require: shard_rows[i] == (rows + shards - 1 - i) // shards
    raise: ShapeError
    message: "params[{i}] has {shard_rows[i]} rows, but of {rows} rows in {shards} shards it must have {(rows + shards - 1 - i) // shards}"
  id-in-range:
    require: 0 <= ids < rows
    raise: OutOfRangeError
    message: "ids{at} = {ids} is not in [0, {rows})"
    compiled: zero
