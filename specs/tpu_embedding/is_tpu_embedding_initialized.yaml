include: [_config, _optional_config]
op: is_tpu_embedding_initialized
summary: Whether the embedding engine is configured, and with this config if one is given.
mirrors: {tensorflow: IsTPUEmbeddingInitialized}
departures:
  - The result is a Python bool.
effects:
  doc: Changes nothing.
  eager_only: ask outside the compiled function

outputs:
  is_tpu_embedding_initialized: {kind: bool, doc: False also if the engine has another config.}

examples:
  - doc: It is true once the engine is configured.
    objects:
      config:
        code: |
          from opspec.tpu_embedding import SGD, Config, Feature, Table
          config = Config([Table("words", 3, 2, SGD(0.5))], [Feature(0, [2])])
        hex: "0a160a05776f726473100318022a0922006a050d0000003f10022001280152031a0102"
    calls:
      - op: configure_tpu_embedding
        given: {config: {ref: config}}
      - op: is_tpu_embedding_initialized
        given: {config: {ref: config}}
        gives: {is_tpu_embedding_initialized: true}
