# All of an op that enqueues ragged ids but its signature.
include: [_enqueue, _weighted_ids, _table_inputs]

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

inputs:
  sample_splits:
    dtype: T1
    shape: [split_count]
    list: true
    each: [split_count]
    doc: Where each sample's ids start, and then their number. Empty means one id a sample.
  embedding_indices: {count: len(sample_splits)}
  aggregation_weights: {count: len(sample_splits)}
let:
  inputs: len(sample_splits)

errors:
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
  takes: [sample_splits, embedding_indices, aggregation_weights, table_ids, lengths, repeats, table_combiners, mode_override, ordinal]
