# The example of the ops that it calls.
format: 1

examples:
  - doc: A table and its slots come back as they were loaded.
    objects:
      config:
        code: |
          from opspec.tpu_embedding import FTRL, Config, Feature, Table
          config = Config([Table("words", 3, 2, FTRL(0.5))], [Feature(0, [2])])
        hex: "0a1b0a05776f726473100318022a0e2a051d000000bf6a050d0000003f10022001280152031a0102"
    calls:
      - op: configure_tpu_embedding
        given: {config: {ref: config}}
      - op: load_tpu_embedding_ftrl_parameters
        given: {parameters: [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]], accumulators: [[0.5, 0.5], [0.5, 0.5], [0.5, 0.5]], linears: [[0.25, 0.25], [0.25, 0.25], [0.25, 0.25]], num_shards: 1, shard_id: 0, table_name: words}
      - op: retrieve_tpu_embedding_ftrl_parameters
        given: {num_shards: 1, shard_id: 0, table_name: words}
        gives: {parameters: [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]], accumulators: [[0.5, 0.5], [0.5, 0.5], [0.5, 0.5]], linears: [[0.25, 0.25], [0.25, 0.25], [0.25, 0.25]]}
