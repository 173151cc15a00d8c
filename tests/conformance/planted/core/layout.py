"""Realistic faults in the ops that rearrange and pad. `FAULTS` gives each one's op."""

import numpy as np

import opspec.numpy as ops


def reflect_repeats_the_edge(x, widths, mode="constant", value=0):
    if mode == "reflect" and x.ndim:
        return np.pad(x, widths, "symmetric")
    return ops.pad(x, widths, mode, value)


def wrap_goes_round_only_once(x, widths, mode="constant", value=0):
    if mode != "wrap":
        return ops.pad(x, widths, mode, value)
    once = [np.minimum(pair, length).tolist() for pair, length in zip(widths, x.shape, strict=True)]
    return ops.pad(ops.pad(x, once, "wrap"), np.subtract(widths, once).tolist(), "edge")


def negative_step_includes_its_stop(x, starts, stops, steps=None):
    """It reverses `x[stop:start]`, which has the right length but lies one too low."""
    for axis, (start, stop, step) in enumerate(
        zip(starts, stops, steps or [1] * len(starts), strict=True)
    ):
        places = np.arange(x.shape[axis])[start:stop:step]
        is_inside = (step or 1) < 0 and places.size and places.min() > 0
        x = np.take(x, places - 1 if is_inside else places, axis)
    return x


def inverse_permutation(x, axes):
    """Only where the shape comes out right, as it does on a cube."""
    right = ops.permute_dims(x, axes)
    inverse = x.transpose(np.argsort([axis % x.ndim for axis in np.atleast_1d(axes)]))
    return inverse if inverse.shape == right.shape else right


def reshape_in_memory_order(x, shape):
    return x.ravel("K").reshape(shape)


def nonzero_skips_nan(x):
    return ops.nonzero((x != 0) & (x == x))


FAULTS = {
    reflect_repeats_the_edge: "pad",
    wrap_goes_round_only_once: "pad",
    negative_step_includes_its_stop: "strided_slice",
    inverse_permutation: "permute_dims",
    reshape_in_memory_order: "reshape",
    nonzero_skips_nan: "nonzero",
}
