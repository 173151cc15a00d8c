"""Where a native op that pads or writes a cache may differ from its spec, for several runtimes."""

from __future__ import annotations

import numpy as np

from opspec.conformance.tensors import Array


def goes_round(x: Array, widths: tuple[tuple[int, int], ...], mode: str) -> bool:
    """Say whether a border needs more elements than one copy of its axis has."""
    spare = {"reflect": 1, "wrap": 0}.get(mode)
    return spare is not None and any(
        max(pair) > max(length - spare, 0) for length, pair in zip(x.shape, widths, strict=True)
    )


def is_slot_written_twice(cache: Array, values: Array, positions: Array) -> Array:
    writes = np.zeros(cache.shape[:2], int)
    slots = np.broadcast_to(positions, values.shape[:2])
    np.add.at(writes, (np.arange(len(cache))[:, None], slots), 1)
    return (writes > 1).reshape(writes.shape + (1,) * (cache.ndim - 2))
