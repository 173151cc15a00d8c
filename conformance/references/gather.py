"""References for the ops that read and write by index."""

from __future__ import annotations

import numpy as np

from opspec.conformance.tensors import Array


def resource_gather(
    resource: Array, indices: Array, batch_dims: int, index_in_range: Array
) -> Array:
    output = np.zeros(indices.shape + resource.shape[batch_dims + 1 :], resource.dtype)
    for place in np.ndindex(indices.shape):
        if index_in_range[place]:
            output[place] = resource[(*place[:batch_dims], indices[place])]
    return output


def gather(
    params: Array, indices: Array, gather_axis: int, batch_rank: int, index_in_range: Array
) -> Array:
    leading, picks = params.shape[:gather_axis], indices.shape[batch_rank:]
    output = np.zeros(leading + picks + params.shape[gather_axis + 1 :], params.dtype)
    for before in np.ndindex(leading):
        for pick in np.ndindex(picks):
            place = before[:batch_rank] + pick
            if index_in_range[place]:
                output[before + pick] = params[(*before, indices[place])]
    return output


def gather_nd(params: Array, indices: Array, batch_dims: int, index_in_range: Array) -> Array:
    tuples, depth = indices.shape[:-1], indices.shape[-1]
    output = np.zeros(tuples + params.shape[batch_dims + depth :], params.dtype)
    for place in np.ndindex(tuples):
        if all(index_in_range[place]):
            output[place] = params[(*place[:batch_dims], *indices[place])]
    return output


def scatter_nd_add(tensor: Array, indices: Array, updates: Array, index_in_range: Array) -> Array:
    output = np.array(tensor)
    for place in np.ndindex(indices.shape[:-1]):
        if all(index_in_range[place]):
            output[tuple(indices[place])] += updates[place]
    return output


def scatter_nd_update(
    tensor: Array, indices: Array, updates: Array, index_in_range: Array
) -> Array:
    output = np.array(tensor)
    for place in np.ndindex(indices.shape[:-1]):
        if all(index_in_range[place]):
            output[tuple(indices[place])] = updates[place]
    return output


def one_hot(indices: Array, depth: int, new_axis: int) -> Array:
    output = np.zeros((*indices.shape[:new_axis], depth, *indices.shape[new_axis:]))
    for place in np.ndindex(indices.shape):
        if 0 <= indices[place] < depth:
            output[(*place[:new_axis], indices[place], *place[new_axis:])] = 1
    return output
