# Goes after _config, and over it.
attrs:
  config: {default: "", doc: "A serialized `TPUEmbeddingConfiguration`, an `opspec.tpu_embedding.Config`, or empty."}
queries:
  is_given: {takes: [object], returns: bool, doc: Whether a config is anything but the empty string.}
errors:
  config-valid: {when: is_given(config)}
