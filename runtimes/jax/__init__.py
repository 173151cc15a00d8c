"""JAX kernels, one module a family."""
