include: _operands
gradient: [x1, x2]
departures: ["The operands have one dtype, as in TensorFlow. PyTorch and JAX promote them."]
ops:
  add:
    summary: Add two tensors. Integers wrap.
    mirrors: {torch: torch.add, jax: jax.numpy.add, tensorflow: tf.math.add}
    types: {T: numeric}
    reference: "numpy:add"
    sizes: &per_feature {gpt2: {dims1: [1, 1024, 768], dims2: [768]}}
    examples: [{given: {x1: [[10], [20]], x2: [1, 2]}, gives: {y: [[11, 12], [21, 22]]}}, {given: {x1: [1, 2], x2: [1, 2, 3]}, raises: shapes-broadcast}]
  subtract:
    summary: Subtract `x2` from `x1`. Integers wrap.
    mirrors: {torch: torch.subtract, jax: jax.numpy.subtract, tensorflow: tf.math.subtract}
    types: {T: numeric}
    reference: "numpy:subtract"
    examples: [{given: {x1: {dtype: uint8, data: [5, 0]}, x2: {dtype: uint8, data: 1}}, gives: {y: {dtype: uint8, data: [4, 255]}}}]
  multiply:
    summary: Multiply two tensors, element by element. Integers wrap.
    doc: A real product is rounded once. A complex one is within 3 units in the last place of its absolute value.
    mirrors: {torch: torch.multiply, jax: jax.numpy.multiply, tensorflow: tf.math.multiply}
    types: {T: numeric}
    outputs: {y: {accuracy: {ulps: 2 if T in complex else 0}, unspecified_where: T in complex and not (isfinite(x1) and isfinite(x2))}}
    reference: "numpy:multiply"
    sizes: *per_feature
    examples: [{given: {x1: [[2], [3]], x2: [1, -4]}, gives: {y: [[2, -8], [3, -12]]}}]
  divide:
    summary: Divide `x1` by `x2`.
    mirrors: {torch: torch.divide, jax: jax.numpy.divide, tensorflow: tf.math.divide}
    departures: ["Integers are refused, where the frameworks turn them into floats. Use `floor_divide`, or `astype` first."]
    types: {T: [floating, complex]}
    outputs: {y: {accuracy: derived, unspecified_where: T in complex and not (isfinite(x1) and isfinite(x2) and x2 != 0)}}
    reference: "numpy:divide"
    examples: [{given: {x1: [3.0, -1.0, 0.0], x2: [2.0, 0.0, 0.0]}, gives: {y: [1.5, -.inf, .nan]}}]
  floor_divide:
    summary: Divide `x1` by `x2`, and round the exact quotient down.
    doc: |
      As in Python, `1.0 // 0.1` is 9. An infinite `x1` gives NaN, unless `x2` is zero. The lowest integer divided by -1 wraps to itself.
      An integer divided by zero gives any value, and raises nothing.
    mirrors: {torch: torch.floor_divide, jax: jax.numpy.floor_divide, tensorflow: tf.math.floordiv}
    departures: ["TensorFlow floors the rounded quotient, which the Array API prefers. It and PyTorch raise for an integer divisor of zero."]
    outputs: {y: {accuracy: {ulps: 2}, unspecified_where: T in integer and x2 == 0}}
    gradient: []
    reference: "numpy:floor_divide"
    examples: [{given: {x1: [7, -7, 7], x2: [2, 2, -2]}, gives: {y: [3, -4, -4]}}, {given: {x1: [1.0, -1.0], x2: [0.1, .inf]}, gives: {y: [9.0, -1.0]}}]
  remainder:
    summary: Give what `floor_divide` leaves over, which has the sign of `x2`.
    doc: A result of zero may have either sign. An integer divisor of zero gives any value, and raises nothing.
    aliases: [mod]
    mirrors: {torch: torch.remainder, jax: jax.numpy.remainder, tensorflow: tf.math.floormod}
    departures: [PyTorch and TensorFlow raise for an integer divisor of zero.]
    outputs: {y: {unspecified_where: T in integer and x2 == 0}}
    reference: "numpy:remainder"
    examples: [{given: {x1: [7, -7, 7], x2: [3, 3, -3]}, gives: {y: [1, 2, -2]}}]
  pow:
    summary: Raise `x1` to the power `x2`. Integers wrap.
    doc: |
      An integer to a negative power is 0, unless it is 1 or -1. A negative float has only whole powers; the others are NaN.

      The gradients of `0 ** 0` are 0. For a negative `x1` there is no derivative by `x2`, and that gradient is NaN or 0.
    aliases: [power]
    mirrors: {torch: torch.pow, jax: jax.numpy.pow, tensorflow: tf.math.pow}
    departures: ["TensorFlow raises for a negative integer exponent. JAX reads only the low 6 bits of an integer one."]
    outputs: {y: {accuracy: derived, exact_if: T in integer}}
    examples: [{given: {x1: [2, -1, 2], x2: [10, -3, -1]}, gives: {y: [1024, -1, 0]}}, {given: {x1: [9.0, -2.0, 0.0], x2: [0.5, 0.5, 0.0]}, gives: {y: [3.0, .nan, 1.0]}}]
  atan2:
    summary: Give the angle of the point (`x2`, `x1`), from -π to π.
    doc: The signs of zeros count. At the origin the gradients are 0.
    mirrors: {torch: torch.atan2, jax: jax.numpy.atan2, tensorflow: tf.math.atan2}
    types: {T: floating}
    outputs: {y: {accuracy: derived}}
    reference: "numpy:arctan2"
    examples: [{given: {x1: [1.0, 0.0, -0.0], x2: [1.0, -1.0, -1.0]}, gives: {y: [0.7853982, 3.1415927, -3.1415927]}}]
  maximum:
    summary: Take the greater of two elements. NaN propagates.
    doc: &ties Equal elements share the gradient equally. Of -0.0 and 0.0 either may come out, and a backend may flush a subnormal to zero.
    mirrors: {torch: torch.maximum, jax: jax.numpy.maximum, tensorflow: tf.math.maximum}
    departures: &on_ties ["At a tie TensorFlow gives `x1` the whole gradient, and under XLA it skips a NaN."]
    reference: "numpy:maximum"
    examples: [{given: {x1: [1.0, 5.0, .nan], x2: 2.0}, gives: {y: [2.0, 5.0, .nan]}}]
  minimum:
    summary: Take the lesser of two elements. NaN propagates.
    doc: *ties
    mirrors: {torch: torch.minimum, jax: jax.numpy.minimum, tensorflow: tf.math.minimum}
    departures: *on_ties
    reference: "numpy:minimum"
    examples: [{given: {x1: [1.0, 5.0, .nan], x2: 2.0}, gives: {y: [1.0, 2.0, .nan]}}]
