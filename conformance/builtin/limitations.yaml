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
