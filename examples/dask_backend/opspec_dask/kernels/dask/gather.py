"""Turning indices into vectors."""

import dask.array as da


def one_hot(indices: da.Array, depth: int, axis: int, dtype: str) -> da.Array:
    # A uint64 past the signed range becomes negative, and so matches nothing, as it should.
    hot = indices.astype("int64")[..., None] == da.arange(depth, chunks=max(depth, 1))
    return da.moveaxis(hot, -1, axis).astype(dtype)
