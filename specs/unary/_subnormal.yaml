# XLA and TensorFlow read a subnormal as zero. In float32 no float16 is one.
outputs:
  y:
    unspecified_where: T in floating and 0 < abs(x) < (1.1754943e-38 if T in [bfloat16, float32] else 2.2250738585072014e-308)
