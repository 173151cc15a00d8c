# Goes after _enqueue, in an op that takes ids and weights beside a list that places them.
format: 1

types:
  T1: [int32, int64]
  T2: [int32, int64]
  T3: [float32, float64]

inputs:
  embedding_indices:
    dtype: T2
    shape: [id_count]
    list: true
    each: [id_count]
    doc: The rows to look up.
  aggregation_weights:
    dtype: T3
    shape: [weight_count]
    list: true
    each: [weight_count]
    doc: A weight for each id. Empty means ones.
attrs:
  combiners:
    type: list[str]
    default: []
    takes_none: true
    choices: [sum, mean, sqrtn]
    doc: A combiner for each table. Empty means `sum` for all.
queries:
  activation_shapes: {takes: [object], returns: "list[list[int]]", doc: The shape of each tensor of activations.}
let:
  inputs: len(embedding_indices)
  feature_rows: "[prod(sizes[:-1]) for sizes in activation_shapes(setup)]"
  table_combiners: combiners if len(combiners) > 0 else ['sum' for t in range(tables)]

errors:
  combiner-per-table:
    require: len(combiners) in [0, tables]
    raise: InvalidArgumentError
    message: "combiners has {len(combiners)} entries, but the config has {tables} tables"
