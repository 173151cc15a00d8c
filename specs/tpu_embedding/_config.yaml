# The config attribute. The ops for which it is optional add _optional_config.
format: 1

attrs:
  config: {type: object, doc: "A serialized `TPUEmbeddingConfiguration`, or an `opspec.tpu_embedding.Config`."}
queries:
  config_problem:
    takes: [object]
    returns: str
    doc: Why the engine cannot run a config; empty if it can.

errors:
  config-valid:
    doc: The config parses, is consistent, and sets nothing that the engine does not implement.
    require: config_problem(config) == ''
    raise: InvalidArgumentError
    message: "config is refused: {config_problem(config)}"
