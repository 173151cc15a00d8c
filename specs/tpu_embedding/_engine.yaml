# An op that needs a configured engine.
format: 1

queries:
  is_configured: {returns: bool, state: true, doc: Whether the engine has been configured.}
  configured: {returns: object, state: true, doc: The engine's config.}
let:
  setup: configured()

errors:
  engine-configured:
    require: is_configured()
    raise: FailedPreconditionError
    message: the engine is not configured; call configure_tpu_embedding first
