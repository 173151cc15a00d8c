"""The kernels for Dask, by family."""
