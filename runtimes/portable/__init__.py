"""Kernels of the built-in ops that serve every backend without one of its own."""
