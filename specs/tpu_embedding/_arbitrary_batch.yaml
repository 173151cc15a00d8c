# All of an op that enqueues dense, ragged and sparse ids but its signature.
include: [_enqueue, _weighted_ids]

doc: |
  Input `i` gives tensor `i` of the activations, whose rows are combined as in
  `enqueue_tpu_embedding_ragged_tensor_batch`. Its entry of `sample_indices_or_row_splits` places its ids.

  An empty entry means one id for each row, or no ids at all.

  A vector is row splits. If the activations have `L` rows for each sample, and `L` is above 1, the
  input is a sequence: it is cut or padded with zeros, and its weights are not used.

  A matrix is the `indices` of a sparse tensor, in any order, whose last axis is combined. With two
  columns, the first counts all the rows. With more, they index the feature's `input_shape`, and an id
  past the end of its last axis is cut off.

inputs:
  sample_indices_or_row_splits:
    dtype: T1
    shape: [index_count, columns...]
    list: true
    each: [index_count, columns]
    doc: For each input, nothing, its row splits or its sparse indices.
  embedding_indices: {count: len(sample_indices_or_row_splits)}
  aggregation_weights: {count: len(sample_indices_or_row_splits)}
queries:
  output_tables: {takes: [object], returns: "list[int]", doc: The table of each tensor of activations.}
let:
  table_ids: output_tables(setup)
  shapes: activation_shapes(setup)
  ragged: "[k for k in range(inputs) if index_count[k] > 0 and len(columns[k]) == 0]"
  sparse: "[k for k in range(inputs) if index_count[k] > 0 and len(columns[k]) > 0]"
  # Sizes for the columns of sparse indices. The last two have no end, unless one of them is the first.
  extents: "[[feature_rows[k], 0] if columns[k] == [2] else shapes[k] for k in range(inputs)]"

errors:
  input-per-output:
    require: inputs == len(table_ids)
    raise: InvalidArgumentError
    message: "there are {inputs} inputs, but the config gives {len(table_ids)} tensors of activations"
  index-form:
    for: i in sparse
    require: columns[i] == [2] or columns[i] == [len(shapes[i])]
    raise: ShapeError
    message: "sample_indices_or_row_splits[{i}] has shape {shape(sample_indices_or_row_splits[i])}, but sparse indices need 2 or {len(shapes[i])} columns"
  id-per-row:
    for: i in range(inputs)
    require: index_count[i] > 0 or id_count[i] in [0, feature_rows[i]]
    raise: ShapeError
    message: "input {i} has {id_count[i]} ids, but the config needs {feature_rows[i]}"
  sample-count:
    for: i in ragged
    require: index_count[i] > 1 and feature_rows[i] % (index_count[i] - 1) == 0
    raise: ShapeError
    message: "input {i} has {index_count[i] - 1} samples, which do not divide the config's {feature_rows[i]} rows"
  index-per-id:
    for: i in sparse
    require: index_count[i] == id_count[i]
    raise: ShapeError
    message: "input {i} has {index_count[i]} indices, but {id_count[i]} ids"
  weight-per-id:
    for: i in range(inputs)
    require: weight_count[i] == 0 or weight_count[i] == id_count[i]
    raise: ShapeError
    message: "aggregation_weights[{i}] has {weight_count[i]} weights, but there are {id_count[i]} ids"
  splits-start:
    for: i in ragged
    require: sample_indices_or_row_splits[i][:1] == 0
    raise: InvalidArgumentError
    message: "sample_indices_or_row_splits[{i}] starts at {sample_indices_or_row_splits[i][:1]}, not at 0"
    compiled: unspecified
  splits-ascend:
    for: i in ragged
    require: sample_indices_or_row_splits[i][:-1] <= sample_indices_or_row_splits[i][1:]
    raise: InvalidArgumentError
    message: "sample_indices_or_row_splits[{i}]{at} = {sample_indices_or_row_splits[i][:-1]} is above the next split, {sample_indices_or_row_splits[i][1:]}"
    compiled: unspecified
  splits-end:
    for: i in ragged
    require: sample_indices_or_row_splits[i][-1:] == id_count[i]
    raise: InvalidArgumentError
    message: "sample_indices_or_row_splits[{i}] ends at {sample_indices_or_row_splits[i][-1:]}, but there are {id_count[i]} ids"
    compiled: unspecified
  sample-in-range:
    for: i in sparse
    require: 0 <= sample_indices_or_row_splits[i] and (sample_indices_or_row_splits[i] < extents[i] or position(sample_indices_or_row_splits[i], 1) >= max(len(extents[i]) - 2, 1))
    raise: OutOfRangeError
    message: "sample_indices_or_row_splits[{i}]{at} = {sample_indices_or_row_splits[i]} is outside the feature's shape {extents[i][:-1]}"
    compiled: unspecified
  id-in-range:
    for: i in range(inputs)
    require: 0 <= embedding_indices[i] < vocabularies[table_ids[i]]
    raise: OutOfRangeError
    message: "embedding_indices[{i}]{at} = {embedding_indices[i]} is not in [0, {vocabularies[table_ids[i]]})"
    compiled: unspecified

kernel:
  takes: [sample_indices_or_row_splits, embedding_indices, aggregation_weights, table_combiners, mode_override, ordinal]
