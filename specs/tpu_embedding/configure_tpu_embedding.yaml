include: [_config, _step_example]
op: configure_tpu_embedding
summary: Set up the embedding engine, afresh if it was set up before.
doc: |
  It acts on the backend's current engine. Until they are loaded, parameters and slots are 0, except for
  the accumulators of Adagrad and FTRL, which are 0.1. A `num_hosts` or `num_tensor_cores` that is not set is 1.

  A step that was compiled before this call never trains the old tables: given new deduplication data
  it is traced again, and otherwise it raises.
mirrors: {tensorflow: ConfigureTPUEmbedding}
departures:
  - It needs no TPU.
  - A table that no feature reads gives a warning. A TPU refuses it.
  - The optimizers are SGD, Adagrad, Adagrad with momentum, Adam and FTRL. Any other, and any setting that the engine lacks, is refused by name.
effects:
  doc: Drops the tables and every queued batch, and makes new tables.
  eager_only: configure the engine before calling the compiled function
