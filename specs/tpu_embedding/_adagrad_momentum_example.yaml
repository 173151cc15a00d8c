# The example of the ops that it calls.
format: 1

examples:
  - doc: A table and its slots come back as they were loaded.
    objects:
      config:
        code: |
          from opspec.tpu_embedding import AdagradMomentum, Config, Feature, Table
          config = Config([Table("words", 3, 2, AdagradMomentum(0.5, 0.75))], [Feature(0, [2])])
        hex: "0a2b0a05776f726473100318022a1e6a050d0000003fd201140d0000403f1d00000040250000803f2dffe6db2e10022001280152031a0102"
    calls:
      - op: configure_tpu_embedding
        given: {config: {ref: config}}
      - op: load_tpu_embedding_adagrad_momentum_parameters
        given: {parameters: [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]], accumulators: [[0.5, 0.5], [0.5, 0.5], [0.5, 0.5]], momenta: [[0.25, 0.25], [0.25, 0.25], [0.25, 0.25]], num_shards: 1, shard_id: 0, table_name: words}
      - op: retrieve_tpu_embedding_adagrad_momentum_parameters
        given: {num_shards: 1, shard_id: 0, table_name: words}
        gives: {parameters: [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]], accumulators: [[0.5, 0.5], [0.5, 0.5], [0.5, 0.5]], momenta: [[0.25, 0.25], [0.25, 0.25], [0.25, 0.25]]}
