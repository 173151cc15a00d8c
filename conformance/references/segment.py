"""References for the ops that reduce rows by segment."""

from __future__ import annotations

import math

import numpy as np

from opspec.conformance.tensors import Array


def segment_sum(data: Array, segment_ids: Array, num_segments: int, id_in_range: Array) -> Array:
    output = np.zeros((num_segments, *data.shape[segment_ids.ndim :]), data.dtype)
    for place in np.ndindex(segment_ids.shape):
        if segment_ids[place] >= 0 and id_in_range[place]:
            output[segment_ids[place]] += data[place]
    return output


def segment_mean(data: Array, segment_ids: Array, num_segments: int, id_in_range: Array) -> Array:
    output = segment_sum(data, segment_ids, num_segments, id_in_range)
    counts = segment_sum(np.ones(segment_ids.shape), segment_ids, num_segments, id_in_range)
    for segment in range(num_segments):
        output[segment] /= max(counts[segment], 1)
    return output


def segment_max(
    data: Array, segment_ids: Array, num_segments: int, id_in_range: Array, T: str
) -> Array:
    lowest = np.iinfo(T).min if "int" in T else -np.inf
    output = np.full((num_segments, *data.shape[segment_ids.ndim :]), lowest, data.dtype)
    for place in np.ndindex(data.shape):
        item, within_row = place[: segment_ids.ndim], place[segment_ids.ndim :]
        if segment_ids[item] >= 0 and id_in_range[item]:
            target = (segment_ids[item], *within_row)
            if data[place] > output[target] or math.isnan(data[place]):
                output[target] = data[place]
    return output


def segment_min(
    data: Array, segment_ids: Array, num_segments: int, id_in_range: Array, T: str
) -> Array:
    highest = np.iinfo(T).max if "int" in T else np.inf
    output = np.full((num_segments, *data.shape[segment_ids.ndim :]), highest, data.dtype)
    for place in np.ndindex(data.shape):
        item, within_row = place[: segment_ids.ndim], place[segment_ids.ndim :]
        if segment_ids[item] >= 0 and id_in_range[item]:
            target = (segment_ids[item], *within_row)
            if data[place] < output[target] or math.isnan(data[place]):
                output[target] = data[place]
    return output


def bincount(arr: Array, size: int, weights: Array | None, value_in_range: Array) -> Array:
    output = np.zeros(size, object if weights is None else weights.dtype)
    for place in np.ndindex(arr.shape):
        if value_in_range[place]:
            output[arr[place]] += 1 if weights is None else weights[place]
    return output
