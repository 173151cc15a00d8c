include: _operands
types: {T: [bool, integer]}
outputs: {y: {accuracy: exact}}
ops:
  logical_and: {summary: Say where both bools are true., reference: "numpy:logical_and", types: {T: bool}, mirrors: {torch: torch.logical_and, jax: jax.numpy.logical_and, tensorflow: tf.math.logical_and},
    examples: [{given: {x1: [[false], [true]], x2: [false, true]}, gives: {y: [[false, false], [false, true]]}}]}
  logical_or: {summary: Say where either bool is true., reference: "numpy:logical_or", types: {T: bool}, mirrors: {torch: torch.logical_or, jax: jax.numpy.logical_or, tensorflow: tf.math.logical_or},
    examples: [{given: {x1: [[false], [true]], x2: [false, true]}, gives: {y: [[false, true], [true, true]]}}]}
  bitwise_and: {summary: Keep the bits that both operands have., reference: "numpy:bitwise_and", mirrors: {torch: torch.bitwise_and, jax: jax.numpy.bitwise_and, tensorflow: tf.bitwise.bitwise_and},
    examples: [{given: {x1: [12, -1], x2: 10}, gives: {y: [8, 10]}}]}
  bitwise_or: {summary: Keep the bits that either operand has., reference: "numpy:bitwise_or", mirrors: {torch: torch.bitwise_or, jax: jax.numpy.bitwise_or, tensorflow: tf.bitwise.bitwise_or},
    examples: [{given: {x1: [12, -1], x2: 10}, gives: {y: [14, -1]}}]}
  bitwise_xor: {summary: Keep the bits that just one operand has., reference: "numpy:bitwise_xor", mirrors: {torch: torch.bitwise_xor, jax: jax.numpy.bitwise_xor, tensorflow: tf.bitwise.bitwise_xor},
    examples: [{given: {x1: [12, -1], x2: 10}, gives: {y: [6, -11]}}]}
