"""Describes the backend to opspec. Importing this does not import Dask."""

from opspec.backend import Backend

BACKEND = Backend(
    name="dask",
    title="Dask",
    requires="dask",
    install="pip install 'dask[array]'",
    support="opspec_dask.support",
    adapter="opspec_dask.adapter:DaskAdapter",
    package="opspec_dask",
    ops=("one_hot",),
)
