"""Describes the NumPy backend."""

from opspec.backend import Backend, Mode

_WITH_LOOPS = (
    "embedding_lookup",
    "embedding_lookup_ragged",
    "embedding_lookup_unique",
    "unique",
    "enqueue_tpu_embedding_arbitrary_tensor_batch",
    "recv_tpu_embedding_activations",
    "send_tpu_embedding_gradients",
    "xla_recv_tpu_embedding_activations",
    "xla_send_tpu_embedding_gradients",
)

BACKEND = Backend(
    name="numpy",
    title="NumPy",
    requires="numpy",
    install="",
    support="opspec.runtimes.numpy.support",
    namespace="opspec.runtimes.numpy._array_api",
    portable_wrapper="opspec.runtimes.numpy._array_api:_quietly",
    adapter="opspec.runtimes.numpy._suite.adapter:NumPyAdapter",
    numpy_tensors=True,
    modes=(
        Mode("eager", effects=True, strided=True, summary="In plain NumPy"),
        Mode(
            "numba",
            effects=True,
            strided=True,
            only_for=_WITH_LOOPS,
            requires="numba",
            summary="With Numba's loops, however small the call",
        ),
    ),
)
