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
