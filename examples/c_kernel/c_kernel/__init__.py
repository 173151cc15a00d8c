"""A C function as an op of four frameworks."""
