"""Matrix products by tiles."""

from __future__ import annotations

import numpy as np

from benchmarks.faults.planting import Array, Backward, kernel, rounded, tiles, wide


@kernel(forward=["accumulator_in_half", "tensor_float_inputs"])
def matmul(fault: str, a: Array, b: Array) -> tuple[Array, None]:
    if fault == "tensor_float_inputs" and a.dtype == np.float32:
        a, b = (((x.view(np.uint32) + 2**12) >> 13 << 13).view(np.float32) for x in (a, b))
    total = wide(a)[..., :0] @ wide(b)[..., :0, :]
    for tile in tiles(a.shape[-1], 32):
        total = total + wide(a[..., tile]) @ wide(b[..., tile, :])
        total = rounded(total, a) if fault == "accumulator_in_half" else total
    return total.astype(a.dtype), None


@kernel(
    forward=["other_rows_times_zero", "empty_group_skipped"], backward=["empty_group_unwritten"]
)
def ragged_dot(fault: str, lhs: Array, rhs: Array, group_sizes: Array) -> tuple[Array, Backward]:
    owners = np.repeat(np.arange(len(rhs)), group_sizes)
    if fault == "empty_group_skipped":
        owners = np.unique(owners, return_inverse=True)[1]
    rows, matrices = wide(lhs), wide(rhs)
    product = np.zeros((len(lhs), rhs.shape[2]), rows.dtype)
    for tile in tiles(len(lhs)):
        for group in np.unique(owners[tile]):
            is_own, found = (owners[tile] == group)[:, None], rows[tile] @ matrices[group]
            product[tile] += (
                found * is_own if fault == "other_rows_times_zero" else np.where(is_own, found, 0)
            )

    def backward(cotangent: Array) -> list[Array]:
        by_rows = np.zeros_like(rows)
        by_matrices = (
            matrices.copy() if fault == "empty_group_unwritten" else np.zeros_like(matrices)
        )
        for group in np.unique(owners):
            own = owners == group
            by_rows[own] = cotangent[own] @ matrices[group].T
            by_matrices[group] = rows[own].T @ cotangent[own]
        return [by_rows, by_matrices]

    return product.astype(lhs.dtype), backward
