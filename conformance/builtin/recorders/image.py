"""Records the image ops from the frameworks' own."""

from opspec.conformance.builtin.recorders._natives import recorder_of

__getattr__ = recorder_of
