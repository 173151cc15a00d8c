# Goes after _weighted_ids, in an op whose inputs name their tables.
format: 1

attrs:
  table_ids:
    type: list[int]
    min: 0
    require: len(table_ids) == inputs
    message: "table_ids has {len(table_ids)} entries, but there are {inputs} inputs"
    doc: The table of each input.
  max_sequence_lengths:
    type: list[int]
    default: []
    takes_none: true
    min: 0
    require: len(max_sequence_lengths) in [0, inputs]
    message: "max_sequence_lengths has {len(max_sequence_lengths)} entries, but there are {inputs} inputs"
    doc: The length of each sequence input, and 0 for one that is combined. Empty means zeros.
  num_features:
    type: list[int]
    default: []
    takes_none: true
    min: 1
    require: len(num_features) in [0, inputs]
    message: "num_features has {len(num_features)} entries, but there are {inputs} inputs"
    doc: How many samples each input has for each sample of the batch. Empty means ones.

queries:
  batch_size: {takes: [object], returns: int, doc: The config's `batch_size_per_tensor_core`.}
  table_slots: {takes: [object], returns: "list[int]", doc: Each table's `num_features`.}
  feature_tables: {takes: [object], returns: "list[int]", doc: Each feature's `table_id`.}
let:
  features: feature_tables(setup)
  lengths: max_sequence_lengths if len(max_sequence_lengths) > 0 else [0 for k in range(inputs)]
  repeats: num_features if len(num_features) > 0 else [1 for k in range(inputs)]
  slots: "[repeats[k] * max(lengths[k], 1) for k in range(inputs)]"
  filled: "[sum(slots[k] if table_ids[k] == t else 0 for k in range(inputs)) for t in range(tables)]"
  samples: "[feature_rows[k] // max(lengths[k], 1) if len(features) > 0 else batch_size(setup) * repeats[k] for k in range(inputs)]"

errors:
  table-in-range:
    for: i in range(inputs)
    require: table_ids[i] < tables
    raise: OutOfRangeError
    message: "table_ids[{i}] = {table_ids[i]} is not in [0, {tables})"
  input-per-feature:
    when: len(features) > 0
    require: table_ids == features
    raise: InvalidArgumentError
    message: "table_ids is {table_ids}, but the config's features read the tables {features}"
  feature-divides:
    doc: A feature's `input_shape` holds a whole number of samples.
    for: i in range(len(features))
    require: feature_rows[i] % slots[i] == 0
    raise: InvalidArgumentError
    message: "feature {i} has {feature_rows[i]} rows, but its max_sequence_lengths and num_features need a multiple of {slots[i]}"
  slots-filled:
    doc: Without features, the inputs of each table fill its `num_features` slots.
    for: i in range(tables if len(features) == 0 else 0)
    require: filled[i] == table_slots(setup)[i]
    raise: InvalidArgumentError
    message: "the inputs of table {i} fill {filled[i]} slots, but its num_features is {table_slots(setup)[i]}"
