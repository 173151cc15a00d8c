# The example of the ops that it calls.
format: 1

examples:
  - doc: A table and its slots come back as they were loaded.
    objects:
      config:
        code: |
          from opspec.tpu_embedding import Adam, Config, Feature, Table
          config = Config([Table("words", 3, 2, Adam(0.5))], [Feature(0, [2])])
        hex: "0a250a05776f726473100318022a18320f1d6666663f2577be7f3f2d95bfd6336a050d0000003f10022001280152031a0102"
    calls:
      - op: configure_tpu_embedding
        given: {config: {ref: config}}
      - op: load_tpu_embedding_adam_parameters
        given: {parameters: [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]], momenta: [[0.5, 0.5], [0.5, 0.5], [0.5, 0.5]], velocities: [[0.25, 0.25], [0.25, 0.25], [0.25, 0.25]], num_shards: 1, shard_id: 0, table_name: words}
      - op: retrieve_tpu_embedding_adam_parameters
        given: {num_shards: 1, shard_id: 0, table_name: words}
        gives: {parameters: [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]], momenta: [[0.5, 0.5], [0.5, 0.5], [0.5, 0.5]], velocities: [[0.25, 0.25], [0.25, 0.25], [0.25, 0.25]]}
