"""Kernels, by backend and family."""
