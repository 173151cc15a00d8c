format: 1
include: _axes
types:
  T: [bool, numeric]
outputs:
  y: {dtype: bool, accuracy: exact}
ops:
  any:
    summary: Test whether any element along axes is true.
    doc: Every number but zero is true, NaN included. No elements give false.
    aliases: [reduce_any]
    mirrors: {numpy: numpy.any, torch: torch.any, jax: jax.numpy.any, tensorflow: tf.reduce_any}
    reference: "numpy:any"
    examples:
      - {given: {x: [[0, 2], [0, 0]], axis: 1}, gives: {y: [true, false]}}
  all:
    summary: Test whether all elements along axes are true.
    doc: Every number but zero is true, NaN included. No elements give true.
    aliases: [reduce_all]
    mirrors: {numpy: numpy.all, torch: torch.all, jax: jax.numpy.all, tensorflow: tf.reduce_all}
    reference: "numpy:all"
    examples:
      - {given: {x: [[0, 2], [1, 2]], axis: 1}, gives: {y: [false, true]}}
