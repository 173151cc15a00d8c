"""TensorFlow kernels, one module a family."""
