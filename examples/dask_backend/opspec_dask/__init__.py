"""Describes the backend to opspec. Importing this does not import Dask."""

from opspec.backend import Backend

BACKEND = Backend(
    name="dask",
    title="Dask",
    requires="dask",
    install="pip install 'dask[array]'",
    support="opspec_dask.support",
    adapter="opspec_dask.adapter:DaskAdapter",
    namespace="array_api_compat.dask.array",
    package="opspec_dask",
    ops=("one_hot", "rms_norm"),
)
