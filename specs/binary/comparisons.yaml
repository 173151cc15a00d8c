include: _operands
doc: |
  Integers compare exactly. -0.0 equals 0.0. NaN is neither less than, greater than nor equal to anything, itself included.
  JAX and TensorFlow may compare a subnormal as 0.
outputs: {y: {dtype: bool}}
ops:
  equal: {summary: Say where `x1 == x2`., reference: "numpy:equal", types: {T: any}, mirrors: {torch: torch.eq, jax: jax.numpy.equal, tensorflow: tf.math.equal},
    examples: [{given: {x1: [1.0, 2.0, 3.0, .nan], x2: 2.0}, gives: {y: [false, true, false, false]}}]}
  not_equal: {summary: Say where `x1 != x2`., reference: "numpy:not_equal", types: {T: any}, mirrors: {torch: torch.not_equal, jax: jax.numpy.not_equal, tensorflow: tf.math.not_equal},
    examples: [{given: {x1: [1.0, 2.0, 3.0, .nan], x2: 2.0}, gives: {y: [true, false, true, true]}}]}
  less: {summary: Say where `x1 < x2`., reference: "numpy:less", mirrors: {torch: torch.less, jax: jax.numpy.less, tensorflow: tf.math.less},
    examples: [{given: {x1: [1.0, 2.0, 3.0, .nan], x2: 2.0}, gives: {y: [true, false, false, false]}}]}
  less_equal: {summary: Say where `x1 <= x2`., reference: "numpy:less_equal", mirrors: {torch: torch.less_equal, jax: jax.numpy.less_equal, tensorflow: tf.math.less_equal},
    examples: [{given: {x1: [1.0, 2.0, 3.0, .nan], x2: 2.0}, gives: {y: [true, true, false, false]}}]}
  greater: {summary: Say where `x1 > x2`., reference: "numpy:greater", mirrors: {torch: torch.greater, jax: jax.numpy.greater, tensorflow: tf.math.greater},
    examples: [{given: {x1: [1.0, 2.0, 3.0, .nan], x2: 2.0}, gives: {y: [false, false, true, false]}}]}
  greater_equal: {summary: Say where `x1 >= x2`., reference: "numpy:greater_equal", mirrors: {torch: torch.greater_equal, jax: jax.numpy.greater_equal, tensorflow: tf.math.greater_equal},
    examples: [{given: {x1: [1.0, 2.0, 3.0, .nan], x2: 2.0}, gives: {y: [false, true, true, false]}}]}
