# An op on one host's shard of one table. It names its optimizer `optimizer`.
include: [_same_config, _optional_config]

doc: |
  A table is sharded over the config's `num_hosts`. With `div` each shard holds consecutive ids; with
  `mod`, id `i` is row `i // num_hosts` of shard `i % num_hosts`. The first
  `vocabulary_size % num_hosts` shards hold one more row. A table without an optimizer counts as SGD.
departures:
  - It runs only eagerly, and one process holds every shard.

attrs:
  num_shards: {type: int, min: 1, doc: The config's `num_hosts`.}
  shard_id: {type: int, min: 0, max: num_shards - 1, doc: The shard.}
  table_id: {type: int, default: -1, min: -1, doc: "The table by its place in the config, or -1."}
  table_name:
    type: str
    default: ""
    require: (table_id == -1) != (table_name == '')
    message: give either table_id or table_name
    doc: The table by its name, or empty.
queries:
  host_count: {takes: [object], returns: int, doc: The config's `num_hosts`.}
  find_table: {takes: [object, int, str], returns: int, doc: The place of the table with that id or name; -1 if there is none.}
  optimizer_of: {takes: [object, int], returns: str, doc: A table's optimizer.}
  shard_shape: {takes: [object, int, int], returns: "list[int]", doc: The rows and dimension of one shard of a table.}
let:
  table: find_table(setup, table_id, table_name)

errors:
  config-matches: {when: is_given(config)}
  id-known:
    when: table_id >= 0
    require: table >= 0
    raise: OutOfRangeError
    message: "the config has no table {table_id}"
  name-known:
    require: table >= 0
    raise: InvalidArgumentError
    message: "the config has no table named '{table_name}'"
  shard-per-host:
    require: num_shards == host_count(setup)
    raise: InvalidArgumentError
    message: "num_shards is {num_shards}, but the config has {host_count(setup)} hosts"
  optimizer-matches:
    require: optimizer_of(setup, table) == optimizer
    raise: InvalidArgumentError
    message: "table {table} uses {optimizer_of(setup, table)}, not {optimizer}"
