"""JAX's own ops, in a module for each family."""
