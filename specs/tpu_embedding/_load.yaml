# Goes after _shard.
effects:
  doc: Overwrites the shard with a copy of the inputs. Compiled steps see the new values.
  eager_only: load the tables outside the compiled function

inputs:
  parameters: {dtype: float32, shape: [rows, dimension], sharded: true, doc: The embeddings.}

errors:
  shard-shape:
    require: shape(parameters) == shard_shape(setup, table, shard_id)
    raise: ShapeError
    message: "parameters has shape {shape(parameters)}, but shard {shard_id} of table {table} has {shard_shape(setup, table, shard_id)}"
