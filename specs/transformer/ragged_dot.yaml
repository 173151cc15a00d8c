format: 1
op: ragged_dot
summary: Multiply each run of rows by its own matrix, as a mixture of experts does.
doc: |
  The first `group_sizes[0]` rows of `lhs` are multiplied by `rhs[0]`, the next `group_sizes[1]` by
  `rhs[1]`, and so on, with the precision of `matmul`. An infinity or a NaN in one group stays out of
  the other groups' results and gradients.

  In compiled code, sizes that are negative or do not add up make the whole result NaN.
mirrors: {jax: jax.lax.ragged_dot}
departures:
  - The sizes must add up to the number of rows. In JAX the rows past their sum give zeros.

types:
  T: floating
inputs:
  lhs: {dtype: T, shape: [m, k], doc: "The rows, sorted by group."}
  rhs: {dtype: T, shape: [groups, k, n], doc: A matrix for each group.}
  group_sizes: {dtype: [int32, int64], shape: [groups], doc: The number of rows in each group.}
outputs:
  product: {dtype: T, shape: [m, n], accuracy: derived, doc: The products.}
errors:
  has-groups:
    require: groups >= 1
    raise: ShapeError
    message: there must be at least one group
  size-in-range:
    require: 0 <= group_sizes <= m
    raise: OutOfRangeError
    message: "group_sizes{at} = {group_sizes} is not in [0, {m}]"
    compiled: nan
  sizes-add-up:
    require: sum(group_sizes) == m
    raise: InvalidArgumentError
    message: "group_sizes add up to {sum(group_sizes)}, but lhs has {m} rows"
    compiled: nan
autocast: lower
gradient: [lhs, rhs]
hints:
  # The reference loops over the groups.
  where: [groups <= 300]
sizes:
  experts: {m: 512, k: 256, n: 256, groups: 8}

examples:
  - doc: The second group is empty, so its infinity reaches nothing.
    given: {lhs: [[1], [2], [3]], rhs: [[[10]], [[.inf]], [[100]]], group_sizes: [2, 0, 1]}
    gives: {product: [[10], [20], [300]]}
  - given: {lhs: [[1], [2]], rhs: [[[1]]], group_sizes: [1]}
    raises: sizes-add-up
