"""Op specs compiled to NumPy, JAX and TensorFlow.

The ops are in `opspec.numpy`, `opspec.jax` and `opspec.tensorflow`, their shape functions in
`opspec.shapes`, and what they raise in `opspec.errors`.
"""

__version__ = "0.1.0"
