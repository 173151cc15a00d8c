"""Records the binary ops from the frameworks' own."""

from opspec.conformance.builtin.recorders._natives import recorder_of

__getattr__ = recorder_of
# JAX reads only the low bits of an integer exponent.
pow = recorder_of("pow", frameworks=("torch", "numpy"))
