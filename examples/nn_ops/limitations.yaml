format: 1
limitations:
  - op: rfft
    backend: jax
    mode: export-symbolic
    message: non-constant fft_length
    reason: JAX cannot export a Fourier transform whose length is symbolic.
