format: 1
op: nonzero
summary: Find the positions of the elements that are not zero.
doc: |
  The result has a vector for each axis, as in NumPy. Stacked as columns, they are what `torch.nonzero`
  and `tf.where` give. NaN and subnormals are not zero, and -0.0 is.

  The data decides the length, so the op does not run where shapes must be static, as under `jax.jit`.
aliases: [argwhere]
mirrors: {numpy: np.nonzero, torch: torch.nonzero}
departures:
  - A scalar is an error, as in the Array API standard. PyTorch takes it for a vector.

types: {T: any}
inputs:
  x: {dtype: T, shape: [dims...], doc: The tensor to search.}
data_dependent: [count]
outputs:
  indices:
    for: axis in range(rank(x))
    dtype: int64
    shape: [count]
    accuracy: exact
    doc: For each axis, the elements' coordinates on it, in row-major order of the elements.
errors:
  has-an-axis:
    require: rank(x) >= 1
    raise: ShapeError
    message: x must have an axis, since a scalar has no position

examples:
  - {given: {x: [[0, 7, 8], [5, 0, 0]]}, gives: {indices: [[0, 0, 1], [1, 2, 0]]}}
  - {given: {x: [-0.0, .nan, 0.0, 1e-45]}, gives: {indices: [[1, 3]]}}
  - {given: {x: 1}, raises: has-an-axis}
