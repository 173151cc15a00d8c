# An op that is told the config, which must be the engine's.
include: [_config, _engine]

queries:
  config_difference:
    takes: [object, object]
    returns: str
    doc: The first field in which two configs differ in meaning; empty if there is none.

errors:
  config-matches:
    require: config_difference(config, setup) == ''
    raise: FailedPreconditionError
    message: "config differs from the engine's in {config_difference(config, setup)}"
