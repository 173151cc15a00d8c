"""Records an op's golden vectors from the frameworks' own ops, by way of their mappings."""

from __future__ import annotations

import functools
import importlib
import inspect
import itertools
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
import torch

from opspec import shapes
from opspec._base.declarations import declarations_in, declarations_of, with_submodules
from opspec.codegen.model import Op
from opspec.codegen.project import built_in_project
from opspec.conformance.case import Arguments, Case, Value
from opspec.conformance.mapping_source import Mapping
from opspec.conformance.recording import Bench, Recording, Source
from opspec.conformance.tensors import Array, arrays_in, dtype_of, exact, is_inexact, map_arrays
from opspec.errors import OpError
from opspec.runtimes.torch._arrays import from_numpy, to_numpy

Recorder = Callable[[Bench], Iterator[Recording]]
_EACH, _ENOUGH = 16, 30
_VERSIONS = {
    "torch": torch.__version__.partition("+")[0],
    "jax": jax.__version__,
    "numpy": np.__version__,
}
_TO_NATIVE: dict[str, Callable[[Array], Any]] = {
    "torch": from_numpy,
    "jax": jax.device_put,
    "numpy": np.asarray,
}


@functools.cache
def _targets(framework: str) -> dict[str, str]:
    """Return each op's first mapping."""
    package = importlib.import_module(f"opspec.conformance.builtin.natives.{framework}")
    return {each.op: each.target for each in declarations_in(*with_submodules(package))[::-1]}


class _NativeOp:
    def __init__(self, op: Op, framework: str) -> None:
        self._op, self._is_torch = op, framework == "torch"
        self._to_native = _TO_NATIVE[framework]
        self._function = pkgutil.resolve_name(target := _targets(framework)[op.name])
        self._parameters = inspect.signature(self._function).parameters
        gradients = self._gradients if op.gradient and self._is_torch else None
        version = f"{framework} {_VERSIONS[framework]}"
        module, _, name = target.partition(":")
        written = Mapping(inspect.getsource(importlib.import_module(module)), module, name)
        title = declarations_of(self._function, target)[0].title or written.title
        self.source = Source(title, lambda: version, self._call, gradients)

    def _run(self, arguments: dict[str, Value]) -> Any:
        defaults = {
            name: getattr(self._op.arguments[name], "default", None)
            for name, parameter in self._parameters.items()
            if parameter.default is parameter.empty
        }
        with np.errstate(all="ignore"), jax.enable_x64():
            return self._function(**defaults | arguments)

    def _call(self, **arguments: Value) -> Value:
        """Indices come back in the dtype that the spec names."""
        with jax.enable_x64():
            result = self._run(map_arrays(self._to_native, arguments))
        try:
            forms = getattr(shapes, self._op.name)(**arguments)
        except OpError:  # Only the spec refuses this call.
            return ()

        def converted(tensor: Any, form: Any) -> Value:
            if isinstance(tensor, list | tuple):
                return tuple(map(converted, tensor, form))
            array = to_numpy(tensor) if self._is_torch else np.asarray(tensor)
            return array.astype(form.dtype) if array.dtype == np.int64 else array

        return converted(result, forms)

    def _gradients(self, **arguments: Value) -> dict[str, Value]:
        tensors = map_arrays(from_numpy, arguments)
        sources = {
            name: tensors[name]
            for name in self._op.gradient
            if any(array.dtype.kind == "f" for array in arrays_in(arguments.get(name)))
        }
        leaves = [each.requires_grad_() for each in jax.tree.leaves(sources)]
        try:
            total = sum(each.sum() for each in jax.tree.leaves(self._run(tensors)))
            found = torch.autograd.grad(total, leaves, materialize_grads=True)
        except RuntimeError:  # The call has no gradient, or PyTorch has none by some input.
            return {}
        return jax.tree.unflatten(jax.tree.structure(sources), map(to_numpy, found))

    def takes(self, case: Case) -> bool:
        """Say whether the native op takes a call, and the call is an ordinary one.

        The frameworks round half precision at each step, and the scoreboard has their special values.
        """
        if "empty" in case.kinds or not all(map(_is_ordinary, case.arrays)):
            return False
        try:
            results = self._call(**map_arrays(np.copy, dict(case.arguments)))
        except Exception:
            return False
        return all(np.isfinite(each).all() for each in arrays_in(results) if each.dtype.kind == "f")

    def refuses(self, case: Case) -> bool:
        """Say whether the native op itself refuses a call, and not its mapping or a conversion."""
        try:
            tensors = map_arrays(self._to_native, dict(case.arguments))
        except (TypeError, ValueError):
            return False
        try:
            self._run(tensors)
        except Exception as error:
            return type(error) in (RuntimeError, IndexError, ValueError)
        return False


def _is_ordinary(array: Array) -> bool:
    if not is_inexact(dtype_of(array)):
        return True
    sizes = abs(exact(array))
    return (
        array.dtype.kind == "f"
        and array.itemsize > 2
        and bool((((sizes > 1e-6) | (sizes == 0)) & (sizes < 1e3)).all())
    )


def recorder_of(name: str, *written: Arguments, frameworks: Iterable[str] = _VERSIONS) -> Recorder:
    """Return the recorder of drawn calls, and of `written` ones. A family's module takes this as its `__getattr__`."""
    if not (op := built_in_project().ops.get(name)):
        raise AttributeError(name)

    def record(bench: Bench) -> Iterator[Recording]:
        natives = {each: _NativeOp(op, each) for each in frameworks if name in _targets(each)}
        count = 0
        for number, (framework, native) in enumerate(natives.items(), 1):
            wanted = max(_EACH, _ENOUGH - count) if number == len(natives) else _EACH
            if count < _ENOUGH:
                found = list(bench.sample(framework, native.source, wanted, native.takes))
                count += len(found)
                yield from found
        for number, arguments in enumerate(written, 1):
            yield Recording(f"torch, written {number}", natives["torch"].source, arguments)
        refusals = (
            recording
            for framework, native in natives.items()
            for recording in bench.sample(
                f"{framework}, refused", native.source, 1, native.refuses, valid=False
            )
        )
        yield from itertools.islice(refusals, 1)

    return record


def image(*shape: int) -> Array:
    """Return the input of a written call."""
    return np.random.RandomState(0).standard_normal(shape).round(2).astype(np.float32)
