"""A table whose rows are spread over the devices of a mesh."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from opspec import errors
from opspec.runtimes.jax._binding.checking import unfit_message
from opspec.runtimes.jax._private import gather_across_processes, is_tracer


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ShardedTable:
    """`rows` rows in `array`, which is padded so that the devices along `axes` hold equal blocks.

    It is a pytree whose one leaf is `array`, so it goes through `jit`, `grad` and optimizers.
    `np.asarray` gives the table without its padding.
    """

    array: Any
    rows: int = field(metadata={"static": True})
    mesh: Mesh | AbstractMesh = field(metadata={"static": True})
    axes: tuple[str, ...] = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, *self.array.shape[1:])

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(to_host(self.array)[: self.rows], dtype, copy=copy)


def to_host(array: Any) -> Any:
    """Read an array on purpose, so also under a transfer guard. `jax.device_get` would be slower.

    An array that spans several processes passes through a device whole, and each must call this.
    """
    try:
        with jax.transfer_guard_device_to_host("allow"):
            return np.asarray(array)
    except RuntimeError:
        if array.is_fully_addressable:
            raise
    return gather_across_processes(array)


def named_sharding(array: Any) -> NamedSharding | None:
    """How an array lies on a mesh. While tracing, that shows only along explicit axes."""
    traced = isinstance(array, jax.Ref) or is_tracer(array)
    sharding = jax.typeof(array).sharding if traced else getattr(array, "sharding", None)
    if not isinstance(sharding, NamedSharding) or sharding.mesh.empty or sharding.mesh.manual_axes:
        return None
    return sharding


def explicit_sharding(array: Any) -> NamedSharding | None:
    """That of an array which is sharded on a mesh with explicit axes."""
    sharding = named_sharding(array)
    return sharding if sharding and sharding.mesh.explicit_axes and any(sharding.spec) else None


def as_sharded(table: Any) -> Any:
    """An array whose rows are sharded as a ShardedTable, and anything else as it is."""
    sharding = None if isinstance(table, ShardedTable) else named_sharding(table)
    if sharding is None or not sharding.spec or not sharding.spec[0]:
        return table
    axes = sharding.spec[0] if isinstance(sharding.spec[0], tuple) else (sharding.spec[0],)
    return ShardedTable(table, table.shape[0], sharding.mesh, axes)


def laid_out(array: Any, sharding: NamedSharding) -> Any:
    """A traced array with that sharding, along axes of either type."""
    mesh, parts = sharding.mesh, [p if isinstance(p, tuple) else (p,) for p in sharding.spec]

    def along(names: Any) -> NamedSharding:
        return NamedSharding(
            mesh, PartitionSpec(*(tuple(a for a in p if a in names) or None for p in parts))
        )

    if mesh.explicit_axes:
        array = jax.sharding.reshard(array, along(mesh.explicit_axes))
    return (
        jax.lax.with_sharding_constraint(array, along(mesh.auto_axes)) if mesh.auto_axes else array
    )


def shard_table(table: Any, mesh: Mesh, axis: str | tuple[str, ...] | None = None) -> ShardedTable:
    """Pads a table and spreads its rows over `axis` of `mesh`; by default, over every device.

    Ids in the padding stay out of range. Each device gets only its block, so `table` may be a host
    array or a `np.memmap` that no device could hold. It may also be traced, to make a table in place
    under `jax.jit`, or a `jax.ShapeDtypeStruct`, to compile without one.
    """
    axes = tuple(mesh.axis_names if axis is None else (axis,) if isinstance(axis, str) else axis)
    if not axes or not set(axes) <= set(mesh.axis_names):
        raise ValueError(f"axis is {axis!r}, but the mesh has the axes {mesh.axis_names}")
    table = table if hasattr(table, "shape") else np.asarray(table)
    if not table.shape:
        raise ValueError("a scalar has no rows to shard")
    rows, devices = table.shape[0], math.prod(mesh.shape[name] for name in axes)
    shape = (rows + -rows % devices, *table.shape[1:])
    sharding = NamedSharding(mesh, PartitionSpec(axes))
    source = table.array if isinstance(table, ShardedTable) else table

    def block(place: Any) -> Any:
        start, stop, _ = place[0].indices(shape[0])
        part = np.asarray(source[start : min(stop, rows)])
        if message := unfit_message("table", part):
            raise errors.OutOfRangeError("shard_table", "table-fits", message)
        return np.concatenate([part, np.zeros((stop - start - len(part), *shape[1:]), part.dtype)])

    def padded(array: Any) -> Any:
        def resized(array: Any) -> Any:
            return jnp.pad(array[:rows], [(0, shape[0] - rows)] + [(0, 0)] * (array.ndim - 1))

        if mesh.are_all_axes_explicit and named_sharding(
            array
        ):  # JAX refuses to cut a sharded axis.
            return jax.sharding.auto_axes(resized, out_sharding=sharding)(array)
        return laid_out(resized(array), sharding)

    array: Any
    if isinstance(source, jax.ShapeDtypeStruct):
        dtype = jax.dtypes.canonicalize_dtype(source.dtype)
        array = jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)
    elif is_tracer(source):
        array = padded(source)
    elif isinstance(source, jax.Array) and source.shape == shape:
        array = jax.device_put(source, sharding)
    elif isinstance(source, jax.Array) and getattr(source.sharding, "mesh", None) == mesh:
        array = jax.jit(padded)(source)
    else:
        source = to_host(source) if isinstance(source, jax.Array) else source
        array = jax.make_array_from_callback(shape, sharding, block)
    return ShardedTable(array, rows, mesh, axes)


def filled(shape: tuple[int, ...], value: float, mesh: Mesh, axes: tuple[str, ...]) -> ShardedTable:
    """A float32 table of one value, made on its devices."""
    empty = shard_table(jax.ShapeDtypeStruct(shape, np.float32), mesh, axes)
    fill = functools.partial(jnp.full, empty.array.shape, value, np.float32)
    return replace(empty, array=jax.jit(fill, out_shardings=empty.array.sharding)())
