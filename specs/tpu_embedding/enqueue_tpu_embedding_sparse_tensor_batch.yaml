include: [_enqueue, _weighted_ids, _table_inputs]
op: enqueue_tpu_embedding_sparse_tensor_batch
summary: Queue a batch of sparse ids for the embedding engine.
doc: |
  It acts as `enqueue_tpu_embedding_ragged_tensor_batch`, but each id names its sample, in any order.

  In a sequence input, an id's step is its second index. With one index for each id, a sample's ids
  take the steps in their order.
mirrors: {tensorflow: EnqueueTPUEmbeddingSparseTensorBatch}

inputs:
  sample_indices:
    dtype: T1
    shape: [index_count, columns...]
    list: true
    each: [index_count, columns]
    doc: Each id's sample, or the `indices` of a sparse matrix. Empty means one id a sample.
  embedding_indices: {count: len(sample_indices)}
  aggregation_weights: {count: len(sample_indices)}
attrs:
  device_ordinal: {default: -1}
signature: [sample_indices, embedding_indices, aggregation_weights, mode_override, table_ids,
  device_ordinal, combiners, max_sequence_lengths, num_features]

errors:
  index-form:
    for: i in range(inputs)
    require: len(columns[i]) == 0 or columns[i] == [2]
    raise: ShapeError
    message: "sample_indices[{i}] has shape {shape(sample_indices[i])}, but must be a vector or have 2 columns"
  index-per-id:
    for: i in range(inputs)
    require: index_count[i] == id_count[i] or (index_count[i] == 0 and id_count[i] == samples[i])
    raise: ShapeError
    message: "input {i} has {index_count[i]} indices and {id_count[i]} ids; it needs an index for each id, or else {samples[i]} ids"
  weight-per-id:
    for: i in range(inputs)
    require: weight_count[i] == 0 or weight_count[i] == id_count[i]
    raise: ShapeError
    message: "aggregation_weights[{i}] has {weight_count[i]} weights, but there are {id_count[i]} ids"
  sample-in-range:
    for: i in range(inputs)
    require: 0 <= sample_indices[i] and (sample_indices[i] < samples[i] or position(sample_indices[i], -1) * len(columns[i]) > 0)
    raise: OutOfRangeError
    message: "sample_indices[{i}]{at} = {sample_indices[i]} is outside the {samples[i]} samples"
    compiled: unspecified
  id-in-range:
    for: i in range(inputs)
    require: 0 <= embedding_indices[i] < vocabularies[table_ids[i]]
    raise: OutOfRangeError
    message: "embedding_indices[{i}]{at} = {embedding_indices[i]} is not in [0, {vocabularies[table_ids[i]]})"
    compiled: unspecified

kernel:
  takes: [sample_indices, embedding_indices, aggregation_weights, table_ids, lengths, repeats, table_combiners, mode_override, ordinal]

examples:
  - doc: The first sample sums rows 0 and 2, and the second is row 2.
    objects:
      config:
        code: |
          from opspec.tpu_embedding import SGD, Config, Feature, Table
          config = Config([Table("words", 3, 2, SGD(0.5))], [Feature(0, [2])])
        hex: "0a160a05776f726473100318022a0922006a050d0000003f10022001280152031a0102"
    calls:
      - op: configure_tpu_embedding
        given: {config: {ref: config}}
      - op: load_tpu_embedding_stochastic_gradient_descent_parameters
        given: {parameters: [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]], num_shards: 1, shard_id: 0, table_name: words}
      - op: enqueue_tpu_embedding_sparse_tensor_batch
        given: {sample_indices: [[0, 0, 1]], embedding_indices: [[0, 2, 2]], aggregation_weights: [[]], mode_override: train, table_ids: [0]}
      - op: recv_tpu_embedding_activations
        given: {num_outputs: 1, config: {ref: config}}
        gives: {outputs: [[[4.0, 6.0], [4.0, 5.0]]]}
