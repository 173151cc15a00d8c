"""Tiled NumPy kernels for the transformer ops, with the faults that such kernels really have."""
