"""Runs a kernel on every device of a mesh, where a sharded table is that device's block of rows.

All other inputs are replicated first. Were the ids left sharded along an axis that the table is not,
the table's gradient would have to be summed along it, which moves as many bytes as the table has.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from opspec.runtimes.jax._algorithms.first_seen import distinct, first_positions
from opspec.runtimes.jax._algorithms.rows import Remote, accumulator, take_rows
from opspec.runtimes.jax._sharded_table import (
    ShardedTable,
    explicit_sharding,
    laid_out,
    named_sharding,
)

_P = ParamSpec("_P")
_R = TypeVar("_R")


@dataclass(frozen=True)
class Block(Remote):
    """One device's rows of a table. `bound` is the caller's promise on the number of distinct ids."""

    table: ShardedTable
    bound: int | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape

    @property
    def dtype(self) -> Any:
        return self.table.dtype

    def _owners(self, ids: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Whether this device answers for each id, and the id's row here, or -1 if it has none."""
        length, number = len(self.table.array), jax.lax.axis_index(self.table.axes)
        inside = (ids >= 0) & (ids < self.table.rows)
        row = ids.astype(np.int64 if ids.dtype.itemsize == 8 else np.int32)
        row -= number.astype(row.dtype) * length
        here = inside & (row >= 0) & (row < length)
        return here | (~inside & (number == 0)), jnp.where(here, row, -1)

    def own(self, ids: jax.Array, widen: bool = False) -> tuple[jax.Array, jax.Array]:
        """The rows that this device holds, with zeros for the rest, and the ids that it answers for."""
        answers, rows = self._owners(ids)
        return take_rows(self.table.array, rows, None, widen), answers

    def put(self, ids: jax.Array, values: jax.Array) -> ShardedTable:
        """The block with those of the rows replaced that it holds."""
        places = self.table.array.at[self._owners(ids)[1]]
        return replace(
            self.table, array=places.set(values, mode="drop", wrap_negative_indices=False)
        )

    def total(self, part: jax.Array) -> jax.Array:
        return jax.lax.psum(part, self.table.axes)

    def take(self, ids: jax.Array, widen: bool) -> jax.Array:
        dtype = accumulator(self.dtype) if widen else self.dtype
        return _fetch(dtype, self.bound, self.table, ids)


def _merge_bits(block: Block, part: jax.Array) -> jax.Array:
    """What the one device that has a value holds. A sum of floats would turn -0.0 into 0.0."""
    if jnp.iscomplexobj(part):
        return jax.lax.complex(*_merge_bits(block, jnp.stack([part.real, part.imag])))
    if part.dtype == bool:
        return block.total(part.astype(np.uint8)).astype(bool)
    return block.total(part.view(f"u{part.dtype.itemsize}")).view(part.dtype)


def _exchange(block: Block, ids: jax.Array, merge: Callable[[Block, Any], jax.Array]) -> jax.Array:
    def plain(ids: jax.Array) -> jax.Array:
        return merge(block, block.own(ids)[0])

    if block.bound is None or jax.export.is_symbolic_dim(ids.size) or block.bound >= ids.size:
        return plain(ids)
    bound, flat = block.bound, ids.reshape(1, -1)
    distinct_ids, places = distinct(flat, first_positions(flat))
    return jax.lax.cond(
        places.max() < bound,
        lambda: take_rows(plain(distinct_ids[0, :bound]), places.reshape(ids.shape), None),
        lambda: plain(ids),
    )


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _fetch(dtype: Any, bound: int | None, table: ShardedTable, ids: jax.Array) -> jax.Array:
    return _exchange(Block(table, bound), ids, _merge_bits).astype(dtype)


@_fetch.defjvp
def _fetch_tangent(
    dtype: Any, bound: int | None, primals: Any, tangents: Any
) -> tuple[jax.Array, jax.Array]:
    # Bits have no derivative. Transposed, this sums in the accumulator's precision and rounds once.
    table, ids = primals
    wide = replace(table, array=tangents[0].array.astype(accumulator(table.dtype)))
    tangent = _exchange(Block(wide, bound), ids, Block.total)
    return _fetch(dtype, bound, table, ids), tangent.astype(dtype)


def _is_table(node: Any) -> bool:
    return isinstance(node, ShardedTable)


def _mesh_of(arguments: Any) -> Mesh | AbstractMesh | None:
    """The mesh of the sharded tables among the arguments, or of arrays sharded along explicit axes."""
    meshes = set()
    for leaf in jax.tree.leaves(arguments, _is_table):
        if _is_table(leaf):
            meshes.add(leaf.mesh)
        elif sharding := explicit_sharding(leaf):
            meshes.add(sharding.mesh)
    if len({mesh.abstract_mesh for mesh in meshes}) > 1:
        raise ValueError(f"the inputs lie on different meshes: {meshes}")
    # A gradient may read no input that has devices, and then jit finds them only in the mesh.
    return max(meshes, key=lambda mesh: isinstance(mesh, Mesh), default=None)


def row_specs(tree: Any) -> Any:
    """Sharded tables stay in blocks, and all else is replicated."""
    return jax.tree.map(
        lambda node: PartitionSpec(node.axes) if _is_table(node) else PartitionSpec(),
        tree,
        is_leaf=_is_table,
    )


def on_each_device(
    function: Callable[..., Any], *arguments: Any, bound: int | None = None, out_specs: Any = None
) -> Any:
    """`function(*arguments)`, with a Block for each ShardedTable. Call this under jit.

    The result is replicated, unless `out_specs` says otherwise.
    """
    mesh = _mesh_of(arguments)
    if mesh is None:
        return function(*arguments)

    def placed(node: Any, spec: PartitionSpec) -> Any:
        return jax.tree.map(lambda leaf: laid_out(leaf[...], NamedSharding(mesh, spec)), node)

    def local(*arguments: Any) -> Any:
        def opened(node: Any) -> Any:
            return Block(node, bound) if _is_table(node) else node

        return function(*jax.tree.map(opened, arguments, is_leaf=_is_table))

    specs = row_specs(arguments)
    out_specs = PartitionSpec() if out_specs is None else out_specs
    mapped = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=out_specs)
    return mapped(*jax.tree.map(placed, arguments, specs, is_leaf=_is_table))


def partitioned_by_xla(kernel: Callable[_P, _R], like: NamedSharding) -> Callable[_P, _R]:
    """Along explicit axes, JAX refuses most gathers, scatters and sorts. The results are replicated."""

    def run(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        leaves, structure = jax.tree.flatten((args, kwargs))
        arrays = {
            n: leaf[...] for n, leaf in enumerate(leaves) if isinstance(leaf, jax.Array | jax.Ref)
        }

        def call(arrays: dict[int, Any]) -> _R:
            args, kwargs = jax.tree.unflatten(
                structure, [arrays.get(*pair) for pair in enumerate(leaves)]
            )
            return kernel(*args, **kwargs)

        replicated = like.update(spec=PartitionSpec())
        return jax.sharding.auto_axes(call, out_sharding=replicated)(arrays)

    return run


def sharded_like(result: jax.Array, ids: jax.Array) -> jax.Array:
    """A row for each id, on the device of that id."""
    sharding = named_sharding(ids)
    return laid_out(result, sharding) if sharding and any(sharding.spec) else result
