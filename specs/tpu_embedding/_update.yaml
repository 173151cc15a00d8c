# An op that updates the tables.
include: [_shapes]

doc: |
  Each row's gradients are summed and clipped, the row decays, the optimizer takes one step, and the row is
  clipped. Only rows that the batch looked up change, but with `use_non_lazy_adam` all of the table's do.
  They change in place.

  With `g` the summed gradient: SGD is `w -= lr*g`. Adagrad is `a += g*g; w -= lr*g/sqrt(a)`. Adam
  has no bias correction: `w -= lr*m/(sqrt(v) + epsilon)`, or `lr*m/sqrt(v + epsilon**2)` with
  `use_sum_inside_sqrt`. FTRL is `ResourceSparseApplyFtrl` with `beta/(2*lr)` added to `l2`.

  Adagrad with momentum has `a += g*g`, or `a = beta2*a + (1 - beta2)*g*g` if `beta2` is not 1. Then
  `s = g*(a + epsilon)**(-1/exponent); m = momentum*m + s; w -= lr*m`, with `momentum*m + s` for the last
  `m` under `use_nesterov`. Weight decay is `w -= weight_decay_factor*w`, times `lr` if the config says so.
departures:
  - Each call is one update. A TPU sums the gradients of all its cores into one.

inputs:
  learning_rates:
    dtype: float32
    shape: []
    list: true
    min_count: 0
    doc: A scalar for each tag of a dynamic learning rate in the config.
queries:
  tag_count: {takes: [object], returns: int, doc: The number of distinct dynamic learning rates.}
  untrainable_tables: {takes: [object], returns: "list[int]", doc: The tables that lack an optimizer or a learning rate.}

errors:
  tables-trainable:
    require: len(untrainable_tables(config)) == 0
    raise: FailedPreconditionError
    message: "table {untrainable_tables(config)[0]} has no optimizer or no learning rate"
  rate-per-tag:
    require: len(learning_rates) == tag_count(config)
    raise: InvalidArgumentError
    message: "learning_rates has {len(learning_rates)} scalars, but the config has {tag_count(config)} tags"
