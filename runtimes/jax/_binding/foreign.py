"""Runs a foreign kernel as a `jax.pure_callback`, with its backward kernel as the gradient.

The tangent is a linear primitive that can only be transposed. That is how `jax.custom_vjp` works,
but its errors cannot name the op.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from opspec import errors
from opspec._base.dtypes import NARROWED
from opspec.runtimes.common import foreign
from opspec.runtimes.common.foreign import Arguments, Form, flat, has_derivative, mapped
from opspec.runtimes.common.literals import Array
from opspec.runtimes.jax._private import for_primitives, is_tracer

ad, batching, mlir = map(for_primitives, ("ad", "batching", "mlir"))
#: Takes `count` primal tensors and then tangents, and gives tangents with the `forms`.
_tangents = for_primitives("Primitive")("foreign_tangents")
_tangents.multiple_results = True


def _refuse(*_: object, op: ForeignOp, **__: object) -> NoReturn:
    raise op.only_reverse_mode()


def _avals(first: Any, *_: object, forms: Sequence[Form], **__: object) -> list[Any]:
    whole = first.sharding.update(spec=jax.sharding.PartitionSpec())
    return [
        first.update(shape=form.shape, dtype=jnp.dtype(form.dtype), weak_type=False, sharding=whole)
        for form in forms
    ]


def _transposed(cotangents: Any, *values: Any, pull: Any, count: int, **_: object) -> list[Any]:
    if all(type(each) is ad.Zero for each in cotangents):
        return [None] * len(values)
    gradients = pull(list(map(ad.instantiate_zeros, cotangents)), list(values[:count]))
    pairs = zip(values[count:], gradients, strict=True)
    return [None] * count + [found if ad.is_undefined_primal(t) else None for t, found in pairs]


def _batched(values: Any, axes: Any, *, pull: Any, forms: Sequence[Form], **rest: Any) -> Any:
    pairs = list(zip(values, axes, strict=True))
    size = next(value.shape[axis] for value, axis in pairs if axis is not None)
    in_front = [
        jnp.broadcast_to(value, (size, *value.shape))
        if axis is None
        else jnp.moveaxis(value, axis, 0)
        for value, axis in pairs
    ]
    forms = tuple(Form((size, *form.shape), form.dtype) for form in forms)
    return _tangents.bind(*in_front, pull=jax.vmap(pull), forms=forms, **rest), [0] * len(forms)


_tangents.def_impl(_refuse)
_tangents.def_abstract_eval(_avals)
mlir.register_lowering(_tangents, _refuse)
ad.primitive_jvps[_tangents] = _refuse
ad.primitive_transposes[_tangents] = _transposed
batching.primitive_batchers[_tangents] = _batched

# A callback may run on a thread where `jax.enable_x64` is off, which would narrow its arguments and
# results. So a 64-bit element crosses as 32-bit words.


def _form(tensor: Any) -> Form:
    return Form(tensor.shape, tensor.dtype.name)


def _crossing(form: Form) -> jax.ShapeDtypeStruct:
    if form.dtype not in NARROWED:
        return jax.ShapeDtypeStruct(form.shape, jnp.dtype(form.dtype))
    return jax.ShapeDtypeStruct((*form.shape, np.dtype(form.dtype).itemsize // 4), np.uint32)


def _packed(tensor: Any) -> Any:
    if tensor.dtype.name not in NARROWED:
        return tensor
    if isinstance(tensor, np.ndarray):
        return np.ascontiguousarray(tensor[..., None]).view(np.uint32)
    parts = [tensor.real, tensor.imag] if tensor.dtype.kind == "c" else [tensor]
    return jnp.concatenate([jax.lax.bitcast_convert_type(each, np.uint32) for each in parts], -1)


def _unpacked(words: Any, form: Form) -> Any:
    if form.dtype not in NARROWED:
        return words
    if isinstance(words, np.ndarray):
        return np.ascontiguousarray(words).view(form.dtype).reshape(form.shape)
    if "complex" in form.dtype:
        halves = (words[..., :2], words[..., 2:])
        return jax.lax.complex(*(jax.lax.bitcast_convert_type(h, np.float64) for h in halves))
    return jax.lax.bitcast_convert_type(words, np.dtype(form.dtype))


def _conjugated(tensors: Sequence[Any]) -> list[Any]:
    """JAX's complex cotangents and gradients are the conjugates of a backward kernel's."""
    return [jnp.conj(each) if each.dtype.kind == "c" else each for each in tensors]


def _varying_like(tensors: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """In `jax.shard_map`, mark the tensors as differing between devices wherever one of `others` does.

    A callback does not. On an input, the mark is what sums its gradient over those devices.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return list(tensors)
    mark = jnp.stack([jnp.zeros_like(each, bool, shape=()) for each in others]).any()
    return [jnp.where(mark, each, each) for each in tensors]


class ForeignOp(foreign.ForeignOp):
    def __call__(self, *values: Any) -> Any:
        arguments, narrows = self.named(values), not jax.enable_x64.value
        tensors = [t[...] if isinstance(t, jax.Ref) else t for t in self.tensors(arguments)]
        arguments = self.with_tensors(arguments, tensors)
        if not any(map(is_tracer, tensors)):
            found = self.forward(arguments, narrows)
            return self.result(mapped(lambda each: self.on_backend(each, tensors), found))
        forms = self.forms(arguments, narrows)
        layout = self.with_tensors(arguments, [0] * len(tensors))

        def forward(tensors: Sequence[Any]) -> list[Any]:
            return flat(self.forward(self.with_tensors(layout, tensors), narrows))

        @jax.custom_jvp
        def run(*tensors: Any) -> list[Any]:
            return self._called_back(forward, tensors, flat(forms), narrows)

        def with_tangents(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
            results = run(*primals)
            return results, self._tangents(layout, primals, tangents, results, narrows)

        run.defjvp(with_tangents, symbolic_zeros=True)
        results = iter(run(*_varying_like(tensors, tensors)))
        return self.result(mapped(lambda _: next(results), forms))

    def to_host(self, tensor: Any) -> Array:
        return np.asarray(tensor)

    def from_host(self, array: Array, like: Sequence[Any]) -> Any:
        placed = [each.devices() for each in like if getattr(each, "committed", False)]
        return jax.device_put(array, next((min(each) for each in placed if len(each) == 1), None))

    def _called_back(
        self, function: Callable[..., Any], tensors: Sequence[Any], forms: list[Form], narrows: bool
    ) -> list[Any]:
        if not any(map(is_tracer, tensors)):
            return [self.on_backend(each, tensors) for each in function(tensors)]
        if any(size is None for form in forms for size in form.shape):
            message = "the data decides a size, so JAX cannot trace this op; call it outside jit"
            raise errors.ShapeError(self.definition.name, "known-shape", message)
        given = list(map(_form, tensors))

        def callback(*words: Any) -> list[Array]:
            with jax.enable_x64(not narrows):
                arrays = list(map(_unpacked, map(np.asarray, words), given))
                return [_packed(self.on_host(each)) for each in function(arrays)]

        crossing = list(map(_crossing, forms))
        found = jax.pure_callback(
            callback, crossing, *map(_packed, tensors), vmap_method="sequential"
        )
        return _varying_like(list(map(_unpacked, found, forms)), tensors)

    def _tangents(
        self,
        layout: Arguments,
        primals: Sequence[Any],
        tangents: Sequence[Any],
        results: Sequence[Any],
        narrows: bool,
    ) -> list[Any]:
        wanted = [
            position
            for position, tangent in enumerate(tangents)
            if type(tangent) is not SymbolicZero and tangent.dtype != jax.dtypes.float0
        ]
        forms = tuple(_form(each) for each in results if has_derivative(each.dtype.name))
        count = len(forms)

        def backward(tensors: Sequence[Any]) -> list[Any]:
            arguments = self.with_tensors(layout, tensors[count:])
            return self.backward(tensors[:count], arguments, wanted, narrows)

        @jax.custom_jvp
        def gradients(*tensors: Any) -> list[Any]:
            needed = [_form(tensors[count + position]) for position in wanted]
            return self._called_back(backward, tensors, needed, narrows)

        gradients.defjvp(lambda *_: _refuse(op=self))

        def pull(cotangents: list[Any], tensors: list[Any]) -> list[Any]:
            self.backward_kernel(layout, wanted)  # From a callback, its error would lose its class.
            return _conjugated(gradients(*_conjugated(cotangents), *map(jnp.asarray, tensors)))

        if wanted and forms:
            moving = [tangents[position] for position in wanted]
            options = {"op": self, "pull": pull, "forms": forms, "count": len(primals)}
            found = iter(_tangents.bind(*primals, *moving, **options))
        else:
            found = (jnp.zeros(form.shape, form.dtype) for form in forms)
        return [
            next(found)
            if has_derivative(each.dtype.name)
            else np.zeros(each.shape, jax.dtypes.float0)
            for each in results
        ]
