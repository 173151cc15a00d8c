"""Registers a foreign kernel as the operator `torch.ops.<package>.<op>`, and its backward as another.

An operator's own derivative does not work under `torch.func`, and drops a tangent without a word.
So a binding that meets either wraps the operator in an `autograd.Function`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from opspec.runtimes.common import foreign
from opspec.runtimes.common.call import BaseCall
from opspec.runtimes.common.foreign import Arguments, Definition, Form, flat, mapped
from opspec.runtimes.common.literals import Array
from opspec.runtimes.torch._arrays import to_numpy
from opspec.runtimes.torch._binding.tracing import is_plain, may_be_differentiated
from opspec.runtimes.torch._private import in_forward_mode

#: An attribute of any other type goes to the operator as JSON text.
_SCHEMA_TYPES = {
    "tensor": "Tensor",
    "list[tensor]": "Tensor[]",
    "int": "int",
    "size": "SymInt",
    "float": "float",
    "bool": "bool",
    "str": "str",
    "dtype": "str",
    "scalar": "Scalar",
    "pair": "int[]",
    "list[int]": "int[]",
    "list[float]": "float[]",
}
#: The dispatcher does not see the tensors of a `Tensor[]?`. So this is a `Tensor?[]`, and [None] if absent.
_OPTIONAL_LIST = "list[tensor]?"
#: What a vectorized load needs.
_ALIGNMENT = 16
_tangents_are_seen = ContextVar("tangents_are_seen", default=False)


def _schema_type(type_: str) -> str:
    if type_ == _OPTIONAL_LIST:
        return "Tensor?[]"
    name = _SCHEMA_TYPES.get(type_.removesuffix("?"), "str")
    return f"{name}?" if type_.endswith("?") else name


def _device(tensors: Sequence[Any]) -> torch.device:
    devices = [each.device for each in tensors if isinstance(each, Tensor)]
    return next((each for each in devices if each.type != "cpu"), torch.device("cpu"))


def _empty(form: Form, device: torch.device) -> Tensor:
    sizes = [torch.library.get_ctx().new_dynamic_size() if n is None else n for n in form.shape]
    return torch.empty(sizes, dtype=getattr(torch, form.dtype), device=device)


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _lane(value: Any, axis: Any, index: int) -> Any:
    if isinstance(value, list | tuple) and isinstance(axis, list | tuple):
        return [_lane(*pair, index) for pair in zip(value, axis, strict=True)]
    if axis is None:
        return value
    if value.shape[axis]:
        return value.select(axis, index)
    return value.sum(axis).to(value.dtype)  # Of no lanes, one of zeros shows the results' forms.


def _stacked(lanes: Sequence[Any], count: int) -> Any:
    if isinstance(lanes[0], Tensor):
        return torch.stack(lanes)[:count]
    return type(lanes[0])(_stacked(items, count) for items in zip(*lanes, strict=True))


def _lane_by_lane(operator: Callable[..., Any]) -> Callable[..., Any]:
    def rule(info: Any, axes: Any, *values: Any) -> Any:
        count = info.batch_size
        return _stacked([operator(*_lane(values, axes, n)) for n in range(count or 1)], count), 0

    return rule


class _Transformable(torch.autograd.Function):
    """`run` maps flat tensors to flat results, and `pull` those tensors and cotangents to gradients."""

    generate_vmap_rule = True

    @staticmethod
    def forward(op: ForeignOp, run: Any, pull: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(run(tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
        ctx.op, _, ctx.pull, *tensors = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.outputs = [_is_inexact(each) for each in flat(output)]

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.pull is None:
            raise ctx.op.only_reverse_mode()
        floating = [each for each, kept in zip(cotangents, ctx.outputs, strict=True) if kept]
        return None, None, None, *ctx.pull(ctx.saved_tensors, floating, ctx.needs_input_grad[3:])

    @staticmethod
    def jvp(ctx: Any, *tangents: object) -> tuple[None, ...]:
        if any(ctx.outputs):
            raise ctx.op.only_reverse_mode()
        return (None,) * len(ctx.outputs)


class ForeignOp(foreign.ForeignOp):
    def __init__(self, call: type[BaseCall], definition: Definition) -> None:
        super().__init__(call, definition)
        types = definition.arguments
        self._as_text = [n for n in types if types[n].removesuffix("?") not in _SCHEMA_TYPES]
        self._optional_lists = [name for name in types if types[name] == _OPTIONAL_LIST]
        parameters = [f"{_schema_type(type_)} {name}" for name, type_ in types.items()]
        returns = ", ".join(_SCHEMA_TYPES[type_] for type_ in definition.outputs.values())
        space = definition.package.replace(".", "_")
        self._operator = torch.library.custom_op(
            f"{space}::{definition.name}",
            self._run,
            mutates_args=(),
            schema=f"({', '.join(parameters)}) -> ({returns})",
        )
        self._operator.register_fake(self._fake)
        self._operator.register_autograd(self._pull_back, setup_context=self._keep)
        # No op's name starts with an underscore.
        parameters = ["Tensor[] _cotangents", "int[] _wanted", *parameters]
        self._backward_operator = torch.library.custom_op(
            f"{space}::_{definition.name}_backward",
            self._run_backward,
            mutates_args=(),
            schema=f"({', '.join(parameters)}) -> Tensor[]",
        )
        self._backward_operator.register_fake(self._fake_backward)
        self._backward_operator.register_autograd(self._refuse_second_derivative)
        for operator in (self._operator, self._backward_operator):
            operator.register_vmap(_lane_by_lane(operator))

    def __call__(self, *values: Any) -> Any:
        arguments = self.named(values)
        tensors = self.tensors(arguments)
        if any(map(may_be_differentiated, tensors)):
            # The binding is about to overwrite what the backward kernel needs.
            pairs = zip(tensors, self.owners(arguments), strict=True)
            tensors = [t.clone() if name in self.definition.written else t for t, name in pairs]
        layout = self.with_tensors(arguments, [0] * len(tensors))
        nesting: list[Any] = []

        def run(tensors: Sequence[Tensor]) -> list[Tensor]:
            result = self._operator(*self._encoded(self.with_tensors(layout, tensors)))
            nesting[:] = mapped(lambda _: 0, result if type(result) is tuple else [result])
            return flat(result)

        def pull(tensors: Sequence[Tensor], *rest: Any) -> list[Tensor | None]:
            return self._gradients(self.with_tensors(layout, tensors), *rest)

        results = iter(self._apply(run, pull, tensors))
        return self.result(mapped(lambda _: next(results), nesting))

    def to_host(self, tensor: Tensor) -> Array:
        return to_numpy(tensor)

    def from_host(self, array: Array, like: Sequence[Tensor]) -> Tensor:
        dtype, device = getattr(torch, array.dtype.name), _device(like)
        if not array.size:
            return torch.empty(array.shape, dtype=dtype, device=device)
        # By way of bytes, since PyTorch takes neither NumPy's narrow floats nor all of its strides.
        tensor = torch.frombuffer(array.ravel().view("u1").data, dtype=dtype)
        return tensor.view(array.shape).detach().to(device)

    def dense(self, tensor: Tensor, copy: bool) -> Tensor:
        tensor = tensor.detach().resolve_conj().resolve_neg()
        if copy or not tensor.is_contiguous() or tensor.data_ptr() % _ALIGNMENT:
            return tensor.clone(memory_format=torch.contiguous_format)
        return tensor

    def apart(self, tensor: Tensor, others: Sequence[Any]) -> Tensor:
        memory = tensor.untyped_storage().data_ptr()
        is_shared = any(
            isinstance(each, Tensor) and each.untyped_storage().data_ptr() == memory
            for each in others
        )
        return self.dense(tensor, is_shared or bool(tensor.storage_offset()))

    def _apply(self, run: Any, pull: Any, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        token = _tangents_are_seen.set(True)
        try:
            if all(map(is_plain, tensors)):
                return run(tensors)
            return _Transformable.apply(self, run, pull, *tensors)
        finally:
            _tangents_are_seen.reset(token)

    def _gradients(
        self, arguments: Arguments, cotangents: Sequence[Tensor], needed: Sequence[bool]
    ) -> list[Tensor | None]:
        """Return a gradient or None for each position."""
        wanted, count = [n for n, is_needed in enumerate(needed) if is_needed], len(cotangents)

        def run(tensors: Sequence[Tensor]) -> list[Tensor]:
            values = self._encoded(self.with_tensors(arguments, tensors[count:]))
            return self._backward_operator(list(tensors[:count]), wanted, *values)

        found = iter(self._apply(run, None, [*cotangents, *self.tensors(arguments)]))
        return [next(found) if is_needed else None for is_needed in needed]

    def _encoded(self, arguments: Arguments) -> list[Any]:
        texts = {n: json.dumps(arguments[n]) for n in self._as_text if arguments[n] is not None}
        absent = {n: [None] for n in self._optional_lists if arguments[n] is None}
        return [list(v) if type(v) is tuple else v for v in (arguments | texts | absent).values()]

    def _decoded(self, values: Sequence[Any]) -> Arguments:
        named = self.named(values)
        named |= {n: None for n in self._optional_lists if len(flat(named[n])) < len(named[n])}
        return named | {n: json.loads(named[n]) for n in self._as_text if named[n] is not None}

    # What the operators are registered with.

    def _run(self, *values: Any) -> Any:
        arguments = self._decoded(values)
        like = self.tensors(arguments)
        # An operator that is called with no binding cannot see whether its tensors have tangents.
        if in_forward_mode() and not _tangents_are_seen.get() and any(map(_is_inexact, like)):
            raise self.only_reverse_mode()
        return self.result(
            mapped(lambda each: self.on_backend(each, like), self.forward(arguments))
        )

    def _fake(self, *values: Any) -> Any:
        arguments = self._decoded(values)
        device = _device(self.tensors(arguments))
        return self.result(mapped(lambda form: _empty(form, device), self.forms(arguments)))

    def _run_backward(self, cotangents: list[Tensor], wanted: list[int], *values: Any) -> Any:
        arguments = self._decoded(values)
        tensors, found = self.tensors(arguments), self.backward(cotangents, arguments, wanted)
        return [self.on_backend(each, [tensors[n]]) for each, n in zip(found, wanted, strict=True)]

    def _fake_backward(self, cotangents: list[Tensor], wanted: list[int], *values: Any) -> Any:
        tensors = self.tensors(self.named(values))
        return [tensors[n].new_empty(tensors[n].shape) for n in wanted]

    def _keep(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        arguments = self._decoded(inputs)
        tensors = self.tensors(arguments)
        ctx.save_for_backward(*tensors)
        ctx.layout = self.with_tensors(arguments, [0] * len(tensors))
        ctx.outputs = [_is_inexact(each) for each in flat(output)]

    def _pull_back(self, ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        given = [item for each in cotangents for item in (each if type(each) is list else [each])]
        floating = [each for each, kept in zip(given, ctx.outputs, strict=True) if kept]
        needs = self.named(ctx.needs_input_grad)
        present = dict.fromkeys(self.owners(ctx.layout))
        arguments = self.with_tensors(ctx.layout, ctx.saved_tensors)
        found = self._gradients(arguments, floating, flat([needs[name] for name in present]))
        by_name = self.with_tensors(ctx.layout, found)
        # PyTorch takes any empty list for one of tensors, and wants one back.
        return tuple(
            list(by_name[name])
            if type(need) is list
            else by_name[name]
            if name in present
            else None
            for name, need in needs.items()
        )

    def _refuse_second_derivative(self, *_: object) -> None:
        raise self.only_reverse_mode()
