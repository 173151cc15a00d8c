"""What TensorFlow's bindings are built of: open sizes, tables, callbacks, writes in place and foreign kernels."""
