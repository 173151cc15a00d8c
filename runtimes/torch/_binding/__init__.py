"""What PyTorch's bindings are built of: tracing, autocast, writes in place and foreign kernels."""
