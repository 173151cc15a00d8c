"""The kernels. Those for NumPy serve every backend."""
