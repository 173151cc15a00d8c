"""What several of NumPy's kernels share."""
