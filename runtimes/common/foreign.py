"""Runs a kernel that no framework can trace, such as one in C, on the tensors of one call.

A binding calls its `ForeignOp` with the spec's arguments. This one calls the kernel at once. A
backend that traces has a subclass, which puts `forward` and `backward` in the graph as ops.

All that the op knows of shapes and rules is in its plan, a generated generator. The plan first
yields the form of each output, for which it reads no values. Resumed, it applies the rules on values
and yields the kernel's arguments and masks. So a kernel gets plain ints for sizes that were open
while tracing, and a mask only when its rule is in fact broken.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from opspec import errors
from opspec._base.dtypes import NARROWED
from opspec.runtimes.common.aliases import RuleValue, Tensor
from opspec.runtimes.common.call import BaseCall
from opspec.runtimes.common.deferred import Deferred, Unknown
from opspec.runtimes.common.literals import Array, dtype_name

_HOST = "numpy"
#: By name, in the order of the op's signature.
Arguments = dict[str, Any]


@dataclass(frozen=True)
class Definition:
    """What the compiler says of an op."""

    package: str
    family: str
    name: str
    #: Types by name: "tensor", "list[tensor]" or an attribute's, with "?" if it may be None.
    arguments: Mapping[str, str]
    outputs: Mapping[str, str]
    gradient: tuple[str, ...]
    #: The inputs that the kernel may overwrite.
    written: tuple[str, ...]
    plan: Callable[..., Iterator[Any]]
    backend: str
    #: The package of the project's kernels, and the spec's `kernel.paths`.
    kernels: str
    paths: Mapping[str, str]


@dataclass(frozen=True)
class Form:
    """A tensor without its values. A size that is not known is None."""

    shape: tuple[Any, ...]
    dtype: str


class _Kernel(NamedTuple):
    function: Callable[..., Any]
    on_host: bool


def flat(value: Any) -> list[Any]:
    """Return the items of nested lists and tuples, without None."""
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in flat(item)]
    return [] if value is None else [value]


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to what `flat` gives, and keep the nesting, as tuples."""
    if isinstance(value, list | tuple):
        return tuple(mapped(function, item) for item in value)
    return None if value is None else function(value)


def has_derivative(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def _settled(tests: RuleValue) -> RuleValue:
    """Return tests on a framework's symbolic sizes as bools, which makes the framework guard on them."""
    return mapped(lambda t: t if isinstance(t, Deferred | np.ndarray) else bool(t), tests)


class _PlanCall(BaseCall):
    """The `_call` of a plan. It notes a broken rule on values, as compiled code cannot raise."""

    def __init__(self, op: ForeignOp, narrows: bool) -> None:
        super().__init__(op.definition.name)
        self._foreign, self._narrows = op, narrows
        self.broken: set[str] = set()

    def tensor(self, name: str, value: Tensor, *_: Any, **__: Any) -> Tensor:
        return value

    def tensors(self, name: str, value: Tensor, *_: Any, **__: Any) -> Tensor:
        return tuple(value)

    def attr(self, name: str, value: RuleValue, type_: str) -> RuleValue:
        return value if type_ == "size" else super().attr(name, value, type_)

    def narrow(self, dtype: str) -> str:
        return NARROWED.get(dtype, dtype) if self._narrows else dtype

    def dtype(self, tensor: Tensor) -> str:
        return self._foreign.dtype(tensor)

    def shape(self, tensor: Tensor) -> RuleValue:
        return tuple(self.open_size() if size is None else size for size in tensor.shape)

    def values(self, tensor: Tensor) -> RuleValue:
        return super().values(self._foreign.on_host(tensor))

    def choose(self, test: RuleValue, *arms: Any) -> RuleValue:
        return super().choose(_settled(test), *arms)

    def all(self, items: RuleValue) -> RuleValue:
        return super().all(_settled(items))

    def any(self, items: RuleValue) -> RuleValue:
        return super().any(_settled(items))

    def enforce(self, ok: RuleValue, error: Any, rule: str, *_: Any) -> Tensor:
        self.broken.add(rule.replace("-", "_"))
        return np.asarray(ok)

    def enforce_shape(self, ok: RuleValue, *rule: Any) -> None:
        if not isinstance(ok, Deferred):
            super().enforce(False, *rule)

    def open_size(self) -> Deferred:
        return Unknown(None)

    def describe(self, shape: tuple[RuleValue, ...], dtype: str) -> Form:
        return Form(tuple(None if isinstance(size, Deferred) else size for size in shape), dtype)


class ForeignOp:
    def __init__(self, call: type[BaseCall], definition: Definition) -> None:
        self.definition = definition
        self._hooks = call(definition.name)
        self._inputs = [name for name, type_ in definition.arguments.items() if "tensor" in type_]
        self._module = functools.cache(self._import)

    def __call__(self, *values: Any) -> Any:
        arguments = self.named(values)
        return self.result(mapped(self.on_backend, self.forward(arguments)))

    # What a backend may override. Both conversions may share memory with what they are given.

    def to_host(self, tensor: Tensor) -> Array:
        return np.asarray(self._hooks.constant(tensor))

    def from_host(self, array: Array, like: Sequence[Tensor]) -> Tensor:
        """Return an array as a tensor, on the device of the call's tensors."""
        return self._hooks.from_host(self.definition.name, array)

    def dense(self, tensor: Tensor, copy: bool) -> Tensor:
        """Return one of the backend's tensors with its elements in order, and aligned."""
        return self.from_host(np.array(self.to_host(tensor)), [tensor]) if copy else tensor

    def apart(self, tensor: Tensor, others: Sequence[Tensor]) -> Tensor:
        """Return a result of the backend's own kernel as one that no change to `others` reaches."""
        return tensor

    # Arguments and results.

    def dtype(self, tensor: Tensor) -> str:
        is_host = isinstance(tensor, np.ndarray)
        return dtype_name(tensor.dtype) if is_host else self._hooks.dtype(tensor)

    def on_host(self, tensor: Tensor) -> Array:
        return tensor if isinstance(tensor, np.ndarray) else self.to_host(tensor)

    def on_backend(self, tensor: Tensor, like: Sequence[Tensor] = ()) -> Tensor:
        return self.from_host(tensor, like) if isinstance(tensor, np.ndarray) else tensor

    def named(self, values: Sequence[Any]) -> Arguments:
        return dict(zip(self.definition.arguments, values, strict=True))

    def tensors(self, arguments: Arguments) -> list[Tensor]:
        """Return a call's tensors as a flat list. A *position* is an index into it."""
        return flat([arguments[name] for name in self._inputs])

    def owners(self, arguments: Arguments) -> list[str]:
        """Return the name of the input at each position."""
        return [name for name in self._inputs for _ in flat(arguments[name])]

    def with_tensors(self, arguments: Arguments, tensors: Sequence[Any]) -> Arguments:
        left = iter(tensors)
        return arguments | {n: mapped(lambda _: next(left), arguments[n]) for n in self._inputs}

    def result(self, outputs: Sequence[Any]) -> Any:
        """Return the outputs as a binding does."""
        listed = tuple(list(each) if isinstance(each, list | tuple) else each for each in outputs)
        return listed if len(listed) > 1 else listed[0]

    def forms(self, arguments: Arguments, narrows: bool = False) -> Any:
        """Return a Form, or a list of them, for each output."""
        return next(self.definition.plan(_PlanCall(self, narrows), **arguments))

    # Running the kernels. Each result is a NumPy array or one of the backend's tensors.

    def forward(self, arguments: Arguments, narrows: bool = False) -> tuple[Any, ...]:
        kernel = self._kernel("") or self._raise_for_no_kernel()
        forms, run, given = self._prepare(kernel, arguments, narrows)
        if run is None:
            return mapped(_zeros, forms)
        found = self._items(run(), list(self.definition.outputs), "kernel")
        return tuple(
            self._checked(kernel, value, form, f"the kernel's result {name}", given, narrows)
            for (name, value), form in zip(found.items(), forms, strict=True)
        )

    def backward(
        self,
        cotangents: Sequence[Tensor],
        arguments: Arguments,
        wanted: Sequence[int],
        narrows: bool = False,
    ) -> list[Tensor]:
        """Return the gradients at the `wanted` positions, given a cotangent for each floating output."""
        kernel = self.backward_kernel(arguments, wanted)
        forms, run, given = self._prepare(kernel, arguments, narrows)
        tensors, owners = self.tensors(arguments), self.owners(arguments)
        needed = [Form(tuple(tensors[n].shape), self.dtype(tensors[n])) for n in wanted]
        if run is None:
            return list(map(_zeros, needed))
        taken = [self._handed(kernel, each, tensors) for each in cotangents]
        left = iter(taken)
        nested = mapped(lambda form: next(left) if has_derivative(form.dtype) else None, forms)
        result = run(nested if len(nested) > 1 else nested[0])
        found = self._items(result, self.definition.gradient, "backward kernel")
        given += taken
        gradients = []
        for position, form in zip(wanted, needed, strict=True):
            name = owners[position]
            title, value = f"the backward kernel's gradient by {name}", found[name]
            if isinstance(arguments[name], list | tuple):
                value = self._listed(value, len(arguments[name]), title)
                value = value[position - owners.index(name)]
            gradients.append(self._checked(kernel, value, form, title, given, narrows))
        return gradients

    def backward_kernel(self, arguments: Arguments, wanted: Sequence[int]) -> _Kernel:
        """Return the kernel that gives the gradients at these positions, or raise."""
        own, owners = self.definition, self.owners(arguments)
        kernel = self._kernel("_backward")
        for name in (owners[position] for position in wanted):
            if kernel and name in own.gradient:
                continue
            steps = [] if name in own.gradient else [f"list {name} under `gradient` in the spec"]
            steps += [] if kernel else [f"write {own.name}_backward beside the kernel"]
            problem = f"its foreign kernel has no gradient by {name}"
            advice = f"{' and '.join(steps)}, or stop the gradient of {name}"
            raise self.error("has-gradient", f"{problem}; {advice}")
        assert kernel
        return kernel

    def error(self, rule: str, message: str) -> errors.OpError:
        return errors.FailedPreconditionError(self.definition.name, rule, message)

    def only_reverse_mode(self) -> errors.OpError:
        message = "a foreign kernel has no second derivative and no forward mode, only a gradient"
        return self.error("has-gradient", message)

    def _prepare(
        self, kernel: _Kernel, arguments: Arguments, narrows: bool
    ) -> tuple[Any, Callable[..., Any] | None, list[Tensor]]:
        """Return the outputs' forms, the kernel with its arguments bound, and the caller's memory.

        There is no kernel to run if the values break a rule that has no mask. The result is then
        unspecified, and a kernel that trusts the rule could read outside its arrays.
        """
        tensors, written = self.tensors(arguments), self.definition.written
        copies = [name in written for name in self.owners(arguments)]
        handed = [
            self._handed(kernel, tensor, tensors, copy)
            for tensor, copy in zip(tensors, copies, strict=True)
        ]
        call = _PlanCall(self, narrows)
        forms, (takes, masks) = self.definition.plan(call, **self.with_tensors(arguments, handed))
        shared = [tensor for tensor, copy in zip(handed, copies, strict=True) if not copy]
        if call.broken - masks.keys():
            return forms, None, shared
        for name in call.broken:
            mask = masks[name]
            masks[name] = (
                {item: self._handed(kernel, each, tensors) for item, each in mask.items()}
                if isinstance(mask, dict)
                else self._handed(kernel, mask, tensors)
            )
        return forms, lambda *first: kernel.function(*first, *takes, **masks), shared

    def _handed(
        self, kernel: _Kernel, tensor: Tensor, like: Sequence[Tensor], copy: bool = False
    ) -> Tensor:
        if not kernel.on_host:
            return self.dense(self.on_backend(tensor, like), copy)
        array = self.on_host(tensor)
        return array.copy() if copy or not _is_dense(array) else array

    def _items(self, result: Any, names: Sequence[str], source: str) -> dict[str, Any]:
        if len(names) == 1:
            return {names[0]: result}
        title = f"the {source}'s result ({', '.join(names)})"
        return dict(zip(names, self._listed(result, len(names), title), strict=True))

    def _listed(self, value: Any, count: int, title: str) -> Sequence[Any]:
        is_listed = isinstance(value, list | tuple)
        if is_listed and len(value) == count:
            return value
        found = f"has length {len(value)}" if is_listed else f"is of type {type(value).__name__}"
        raise self.error("kernel-result", f"{title} {found}, but must be a tuple of {count}")

    def _checked(
        self, kernel: _Kernel, value: Any, form: Any, title: str, given: list[Tensor], narrows: bool
    ) -> Any:
        """Return a result that has its form, in memory of its own. It is then added to `given`."""
        if isinstance(form, list):
            return tuple(
                self._checked(kernel, item, form[n], f"{title}[{n}]", given, narrows)
                for n, item in enumerate(self._listed(value, len(form), title))
            )
        if isinstance(value, np.ndarray | np.generic):
            value = np.asarray(value)
            if narrows and NARROWED.get(value.dtype.name) == form.dtype:
                value = value.astype(form.dtype)
        elif kernel.on_host or not isinstance(value, self._hooks.native):
            kind = "a NumPy array" if kernel.on_host else "a tensor"
            message = f"{title} is of type {type(value).__name__}, but must be {kind}"
            raise self.error("kernel-result", message)
        shape, dtype = tuple(value.shape), self.dtype(value)
        fits = len(shape) == len(form.shape) and all(
            size in (None, found) for found, size in zip(shape, form.shape, strict=True)
        )
        if not fits or dtype != form.dtype:
            message = f"{title} is {dtype}{list(shape)}, but must be {form.dtype}{list(form.shape)}"
            raise self.error("kernel-result", message)
        if not isinstance(value, np.ndarray):
            value = self.apart(value, given)
        elif not (kernel.on_host and _is_dense(value) and value.flags.writeable) or any(
            np.may_share_memory(value, other) for other in given
        ):
            value = value.astype(dtype, order="C")
        given.append(value)
        return value

    # Finding the kernels.

    def _kernel(self, suffix: str) -> _Kernel | None:
        """Return the backend's own kernel with this suffix to its name, or else NumPy's."""
        own = self.definition
        for backend in dict.fromkeys((own.backend, _HOST)):
            places = [(f"{own.kernels}.{backend}.{own.family}", own.name)]
            if path := own.paths.get(backend):
                module, _, name = path.partition(":")
                if not hasattr(self._module(module), name):
                    raise self.error("has-kernel", f"the spec's kernel {path} does not exist")
                places = [(module, name), (module, own.name), *places]
            for module, name in places:
                if function := getattr(self._module(module), name + suffix, None):
                    return _Kernel(function, backend == _HOST)
        return None

    def _import(self, module: str) -> ModuleType | None:
        try:
            with self._hooks.untraced():
                return importlib.import_module(module)
        except ModuleNotFoundError as error:
            if f"{module}.".startswith(f"{error.name}."):
                return None
            raise  # The module is there, and lacks something that it imports.

    def _raise_for_no_kernel(self) -> _Kernel:
        own = self.definition
        modules = dict.fromkeys(
            f"{own.kernels}.{each}.{own.family}" for each in (own.backend, _HOST)
        )
        raise self.error("has-kernel", f"there is no kernel {own.name} in {' or '.join(modules)}")


def _is_dense(array: Array) -> bool:
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def _zeros(form: Form) -> Array:
    return np.zeros([size or 0 for size in form.shape], form.dtype)
