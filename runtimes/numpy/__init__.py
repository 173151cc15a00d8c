"""NumPy kernels, one module a family."""
