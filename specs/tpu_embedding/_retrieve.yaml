# Goes after _shard.
effects:
  doc: Changes nothing. The results are copies, which later updates leave alone.
  eager_only: retrieve the tables outside the compiled function

signature: [num_shards, shard_id, table_id, table_name, config]
# Without a config, only the engine knows the shape.
data_dependent: [rows, dimension]
let:
  stated_table: find_table(config, table_id, table_name) if is_given(config) else -1
  stated: shard_shape(config, stated_table, shard_id) if stated_table >= 0 else []
outputs:
  parameters:
    dtype: float32
    shape: {if: len(stated) > 0, then: [stated...], else: [rows, dimension]}
    accuracy: derived
    doc: The embeddings. Their bound carries the error of every update.
kernel:
  takes: [table, shard_id]
