format: 1
limitations:
  - op: [embedding_lookup_unique, gather_nd]
    backend: jax
    device: tpu
    dtype: complex128
    message: xprecision_emitters
    reason: "For some shapes the TPU's compiler fails on complex128: 'RET_CHECK failure (xprecision_emitters.cc) Layout::Equal()'."
  - op: [scatter_nd_add, scatter_nd_update, segment_sum]
    backend: jax
    device: tpu
    dtype: complex128
    message: xprecision_rewriter
    reason: "For some shapes the TPU's compiler aborts on complex128, in xprecision_rewriter.cc."
  - op: astype
    backend: tensorflow
    mode: [grad, graph-grad, xla-grad, forward, second-grad, loop-grad, vectorized-grad, saved-grad]
    dtype: [float8_e4m3fn, float8_e5m2]
    reason: TensorFlow does not count float8 as a trainable dtype, so no gradient passes through one.
