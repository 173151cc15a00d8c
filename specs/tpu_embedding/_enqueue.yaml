# All of an enqueue op but its signature.
include: [_engine]

doc: |
  The three lists and `table_ids` have an entry for each input. Sample `s` of an input has the ids
  `embedding_indices[splits[s]:splits[s + 1]]`. With weights `w` and rows `e`, its activation is
  `sum(w*e)`, which `mean` divides by `sum(w)` and `sqrtn` by `sqrt(sum(w*w))`. An empty sample or a
  zero denominator gives 0, and negative weights count as given.

  A sequence input of length `L` gives `L` rows for each sample, cut or padded with zeros. Its weights
  and its table's combiner are not used, and an id that is cut off is checked but not looked up.

  If the config has features, input `i` is feature `i`. If not, a table's activations are
  `[batch, num_features, dimension]` flattened, and its inputs take the middle axis in order, each
  `num_features[i] * max(L, 1)` slots of it.
departures:
  - It runs on any device, but only eagerly.
  - One process holds every host's queues, so `device_ordinal` counts all of `num_tensor_cores`.
effects:
  doc: Deduplicates the batch on the host and adds it to one core's first-in, first-out queue.
  eager_only: enqueue outside the compiled function, and pass it the result of xla_recv_tpu_embedding_deduplication_data

types:
  T1: [int32, int64]
  T2: [int32, int64]
  T3: [float32, float64]

inputs:
  sample_splits:
    dtype: T1
    shape: [split_count]
    list: true
    each: [split_count]
    doc: Where each sample's ids start, and then their number. Empty means one id a sample.
  embedding_indices:
    dtype: T2
    shape: [id_count]
    list: true
    count: len(sample_splits)
    each: [id_count]
    doc: The rows to look up.
  aggregation_weights:
    dtype: T3
    shape: [weight_count]
    list: true
    count: len(sample_splits)
    each: [weight_count]
    doc: A weight for each id. Empty means ones.
attrs:
  mode_override:
    type: str
    choices: [unspecified, inference, train, training]
    doc: The batch's mode; `unspecified` is the config's. An inference batch takes no gradients.
  device_ordinal: {type: int, min: -1, doc: The core whose queue takes the batch; -1 is the current core.}
  table_ids:
    type: list[int]
    min: 0
    require: len(table_ids) == inputs
    message: "table_ids has {len(table_ids)} entries, but there are {inputs} inputs"
    doc: The table of each input.
  combiners:
    type: list[str]
    default: []
    choices: [sum, mean, sqrtn]
    doc: A combiner for each table. Empty means `sum` for all.
  max_sequence_lengths:
    type: list[int]
    default: []
    min: 0
    require: len(max_sequence_lengths) in [0, inputs]
    message: "max_sequence_lengths has {len(max_sequence_lengths)} entries, but there are {inputs} inputs"
    doc: The length of each sequence input, and 0 for one that is combined. Empty means zeros.
  num_features:
    type: list[int]
    default: []
    min: 1
    require: len(num_features) in [0, inputs]
    message: "num_features has {len(num_features)} entries, but there are {inputs} inputs"
    doc: How many samples each input has for each sample of the batch. Empty means ones.

queries:
  current_core: {returns: int, state: true, doc: "The core that the caller has entered, or 0."}
  core_count: {takes: [object], returns: int, doc: The config's `num_tensor_cores`.}
  config_mode: {takes: [object], returns: str, doc: "The config's `mode`, in lower case."}
  batch_size: {takes: [object], returns: int, doc: The config's `batch_size_per_tensor_core`.}
  vocabulary_sizes: {takes: [object], returns: "list[int]", doc: Each table's `vocabulary_size`.}
  table_slots: {takes: [object], returns: "list[int]", doc: Each table's `num_features`.}
  feature_tables: {takes: [object], returns: "list[int]", doc: Each feature's `table_id`.}
  activation_shapes: {takes: [object], returns: "list[list[int]]", doc: The shape of each tensor of activations.}
let:
  inputs: len(sample_splits)
  ordinal: current_core() if device_ordinal == -1 else device_ordinal
  mode: config_mode(setup) if mode_override == 'unspecified' else mode_override
  vocabularies: vocabulary_sizes(setup)
  tables: len(vocabularies)
  features: feature_tables(setup)
  lengths: max_sequence_lengths if len(max_sequence_lengths) > 0 else [0 for k in range(inputs)]
  repeats: num_features if len(num_features) > 0 else [1 for k in range(inputs)]
  slots: "[repeats[k] * max(lengths[k], 1) for k in range(inputs)]"
  filled: "[sum(slots[k] if table_ids[k] == t else 0 for k in range(inputs)) for t in range(tables)]"
  feature_rows: "[prod(sizes[:-1]) for sizes in activation_shapes(setup)]"
  samples: "[feature_rows[k] // max(lengths[k], 1) if len(features) > 0 else batch_size(setup) * repeats[k] for k in range(inputs)]"

errors:
  core-in-range:
    require: ordinal < core_count(setup)
    raise: OutOfRangeError
    message: "device_ordinal picks core {ordinal}, which is not in [0, {core_count(setup)})"
  mode-known:
    require: mode != 'unspecified'
    raise: InvalidArgumentError
    message: neither mode_override nor the config gives a mode
  combiner-per-table:
    require: len(combiners) in [0, tables]
    raise: InvalidArgumentError
    message: "combiners has {len(combiners)} entries, but the config has {tables} tables"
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
  sample-count:
    for: i in range(inputs)
    require: (split_count[i] - 1 if split_count[i] > 0 else id_count[i]) == samples[i]
    raise: ShapeError
    message: "input {i} has {split_count[i] - 1 if split_count[i] > 0 else id_count[i]} samples, but the config needs {samples[i]}"
  weight-per-id:
    for: i in range(inputs)
    require: weight_count[i] == 0 or weight_count[i] == id_count[i]
    raise: ShapeError
    message: "aggregation_weights[{i}] has {weight_count[i]} weights, but there are {id_count[i]} ids"
  splits-start:
    for: i in range(inputs)
    require: sample_splits[i][:1] == 0
    raise: InvalidArgumentError
    message: "sample_splits[{i}] starts at {sample_splits[i][:1]}, not at 0"
    compiled: unspecified
  splits-ascend:
    for: i in range(inputs)
    require: sample_splits[i][:-1] <= sample_splits[i][1:]
    raise: InvalidArgumentError
    message: "sample_splits[{i}]{at} = {sample_splits[i][:-1]} is above the next split, {sample_splits[i][1:]}"
    compiled: unspecified
  splits-end:
    for: i in range(inputs)
    require: sample_splits[i][-1:] == id_count[i]
    raise: InvalidArgumentError
    message: "sample_splits[{i}] ends at {sample_splits[i][-1:]}, but there are {id_count[i]} ids"
    compiled: unspecified
  id-in-range:
    for: i in range(inputs)
    require: 0 <= embedding_indices[i] < vocabularies[table_ids[i]]
    raise: OutOfRangeError
    message: "embedding_indices[{i}]{at} = {embedding_indices[i]} is not in [0, {vocabularies[table_ids[i]]})"
    compiled: unspecified

kernel:
  on_host: true
  takes:
    - sample_splits
    - embedding_indices
    - aggregation_weights
    - table_ids
    - lengths
    - repeats
    - combiners if len(combiners) > 0 else ['sum' for t in range(tables)]
    - mode
    - ordinal
