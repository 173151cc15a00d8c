"""Describes the NumPy backend."""

from opspec.backend import Backend

BACKEND = Backend(
    name="numpy",
    title="NumPy",
    requires="numpy",
    install="",
    support="opspec.runtimes.numpy.support",
    adapter="opspec.runtimes.numpy._adapter:NumPyAdapter",
    numpy_tensors=True,
)
