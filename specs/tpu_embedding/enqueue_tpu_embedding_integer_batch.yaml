include: [_enqueue]
op: enqueue_tpu_embedding_integer_batch
summary: Queue a batch with one id for each row of the activations.
doc: |
  A table's ids are in the order of its activations: sample by sample, or if the config has features,
  feature by feature.
mirrors: {tensorflow: EnqueueTPUEmbeddingIntegerBatch}

inputs:
  batch: {dtype: int32, shape: [id_count], list: true, each: [id_count], doc: The ids for each table.}
attrs:
  device_ordinal: {default: -1}
signature: [batch, mode_override, device_ordinal]
queries:
  table_rows: {takes: [object], returns: "list[int]", doc: How many rows of activations each table gives.}

errors:
  input-per-table:
    require: len(batch) == tables
    raise: InvalidArgumentError
    message: "batch has {len(batch)} tensors, but the config has {tables} tables"
  id-per-row:
    for: i in range(tables)
    require: id_count[i] == table_rows(setup)[i]
    raise: ShapeError
    message: "batch[{i}] has {id_count[i]} ids, but the config needs {table_rows(setup)[i]}"
  id-in-range:
    for: i in range(tables)
    require: 0 <= batch[i] < vocabularies[i]
    raise: OutOfRangeError
    message: "batch[{i}]{at} = {batch[i]} is not in [0, {vocabularies[i]})"
    compiled: unspecified

kernel:
  takes: [batch, mode_override, ordinal]

examples:
  - doc: Each of two samples has one id.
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
      - op: enqueue_tpu_embedding_integer_batch
        given: {batch: [[2, 0]], mode_override: train}
      - op: recv_tpu_embedding_activations
        given: {num_outputs: 1, config: {ref: config}}
        gives: {outputs: [[[4.0, 5.0], [0.0, 1.0]]]}
