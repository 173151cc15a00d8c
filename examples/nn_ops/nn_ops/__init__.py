"""Neural-network ops, specified with opspec. Import `nn_ops.numpy`, `.jax` or `.tensorflow`."""
