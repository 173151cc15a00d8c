"""Kernels and support code for the generated bindings. Only the `support` modules are public."""
