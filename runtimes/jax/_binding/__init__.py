"""What JAX's bindings are built of: checks, meshes, writes in place, and portable and foreign kernels."""
