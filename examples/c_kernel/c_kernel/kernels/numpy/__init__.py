"""Kernels on host arrays."""
