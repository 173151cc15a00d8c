"""A backend's process. It only runs calls: a checker knows what they should give."""

from __future__ import annotations

import functools
import itertools
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from opspec.backend import Adapter, Mode, Program
from opspec.conformance.protocol import Foreign, Raised, Ready, Reply, Request, Slot, Start
from opspec.conformance.running.jacobians import by_each_element, floating
from opspec.conformance.running.reuse import call_aside, copied, refilled
from opspec.conformance.tensors import Array, arrays_in, map_arrays
from opspec.conformance.tracebacks import place_of
from opspec.errors import OpError


def _fill(value: Any, tensors: Sequence[Any]) -> Any:
    if isinstance(value, Slot):
        return tensors[value.number]
    return (
        type(value)(_fill(item, tensors) for item in value)
        if isinstance(value, list | tuple)
        else value
    )


def bound(target: str, request: Request) -> Callable[..., Any]:
    """Return the call as a function of its tensors."""
    function, arguments, positional = (
        pkgutil.resolve_name(target),
        request.arguments,
        request.positional,
    )

    overwrites = request.overwrites

    def call(*tensors: Any) -> Any:
        if overwrites:
            tensors = tuple(map(copied, tensors))
        filled = [(name, _fill(value, tensors)) for name, value in arguments.items()]
        return function(*[value for _, value in filled[:positional]], **dict(filled[positional:]))

    return call


def _split(items: Sequence[Any], lengths: list[int]) -> list[Sequence[Any]]:
    edges = [0, *itertools.accumulate(lengths)]
    return [items[start:stop] for start, stop in itertools.pairwise(edges)]


def _joined(programs: list[Program]) -> Program:
    """Return a program that takes the tensors of all these in turn, and gives a tuple of their outputs."""
    lengths = [len(program.shapes) for program in programs]
    places = zip(programs, _split(range(sum(lengths)), lengths), strict=True)

    def function(*tensors: Any) -> Any:
        pairs = zip(programs, _split(tensors, lengths), strict=True)
        return tuple(program.function(*own) for program, own in pairs)

    return Program(
        function,
        differentiate=tuple(own[n] for program, own in places for n in program.differentiate),
        floating=floating,
        shapes=tuple(shape for program in programs for shape in program.shapes),
    )


def _on_host(array: Array, layout: str) -> Array:
    if layout == "strided" and array.ndim:
        backing = np.zeros((*array.shape[::-1], 2), array.dtype)
        view = backing[..., 0].T[::-1]
        view[...] = array
        return view
    copy = array.copy()
    copy.flags.writeable = layout != "read-only"
    return copy


class Worker:
    def __init__(self, start: Start, _send: Callable[[Any], None]) -> None:
        sys.path[:0] = start.import_paths
        self.adapter: Adapter = pkgutil.resolve_name(start.backend.adapter)(
            start.device, start.quick
        )
        if start.cache:
            self.adapter.cache_in(os.path.join(start.cache, start.backend.name))
        self._start = start
        self._prepared: dict[str, Callable[..., Any]] = {}
        self._results: dict[int, Any] = {}

    def ready(self) -> Ready:
        adapter, backend = self.adapter, self._start.backend
        given = backend.environment[self._start.device]
        return Ready(
            adapter.versions(),
            adapter.device_name(),
            {mode.name: adapter.script(mode) for mode in backend.modes},
            {mode.name: adapter.definitions(mode) for mode in backend.modes},
            {k: v for k, v in os.environ.items() if k in given or k.startswith(backend.settings)},
            list(map(os.path.relpath, self._start.import_paths)),
        )

    def resolve(self, target: str) -> str | None:
        """Say why "module:function" cannot be called, if it cannot."""
        try:
            return None if callable(pkgutil.resolve_name(target)) else "it is not a function"
        except (Exception, SystemExit) as error:
            return f"{type(error).__name__}: {error}"

    def reset(self, target: str) -> Raised | None:
        """Starts a sequence, by calling "module:function"."""
        self._prepared.clear()
        self._results.clear()
        try:
            pkgutil.resolve_name(target)()
        except Exception as error:
            return self.raised(error, target)
        return None

    def run_each(self, requests: list[Request]) -> Iterator[Reply]:
        return map(self.run, requests)

    def run_joined(self, groups: list[list[Request]]) -> list[Reply] | None:
        """Run several signatures as one program, and return the replies in order. None if any raises.

        Each turn takes the next request of every group. A group that has run out repeats its last.
        """
        mode, replies = groups[0][0].mode, [[Reply() for _ in group] for group in groups]
        inputs: list[list[Any]] = [[] for _ in groups]
        cotangents: list[list[Any]] = [[] for _ in groups]
        function = None
        try:
            with self.adapter.context(mode):
                for turn in range(max(map(len, groups))):
                    due = {n: group[turn] for n, group in enumerate(groups) if turn < len(group)}
                    for n, request in due.items():
                        inputs[n] = self.inputs(request)
                        cotangents[n] = self._natives(request.cotangents, mode)
                    before = {n: list(map(self._bytes, inputs[n])) for n in due}
                    tensors = list(itertools.chain(*inputs))
                    if function is None:
                        programs = [self.program(group[0]) for group in groups]
                        function = self.adapter.prepare(_joined(programs), mode, tensors)
                    if mode.gradient:
                        outputs, gradients = function(list(itertools.chain(*cotangents)), *tensors)
                    else:
                        outputs, gradients = function(*tensors), []
                    by_group = _split(gradients, [len(group[0].differentiate) for group in groups])
                    for n in due:
                        replies[n][turn].gradients = list(map(self.adapter.to_numpy, by_group[n]))
                        self._note(replies[n][turn], outputs[n], inputs[n], before[n])
        except (Exception, SystemExit):
            return None
        return list(itertools.chain(*replies))

    def run(self, request: Request) -> Reply:
        reply = Reply()
        with self.adapter.context(request.mode):
            try:
                name, *arguments = request.context or ("contextlib:nullcontext",)
                with pkgutil.resolve_name(name)(*arguments):
                    self._execute(request, reply)
            except (Exception, SystemExit) as error:
                reply.raised = self.raised(error, request.target)
        if request.shape_function:
            for shapes in (tuple(tensor.shape for tensor in request.tensors), request.shapes):
                stand_ins = [
                    SimpleNamespace(shape=s, dtype=t.dtype)
                    for s, t in zip(shapes, request.tensors, strict=True)
                ]
                try:
                    reply.described.append(
                        _described(bound(request.shape_function, request)(*stand_ins))
                    )
                except Exception as error:
                    reply.described.append(self.raised(error, request.shape_function))
        return reply

    def raised(self, error: BaseException, target: str) -> Raised:
        if isinstance(error, OpError):
            return Raised(type(error).__name__, error.message, error.op, error.rule)
        assertion = isinstance(error, Exception) and self.adapter.is_assertion(error)
        return Raised(
            type(error).__name__,
            str(error),
            assertion=assertion,
            where=place_of(error, target.partition(":")[0]),
        )

    def inputs(self, request: Request) -> list[Any]:
        def given(array: Array, layout: str) -> Any:
            if layout == "sharded":
                return self.adapter.to_sharded(array.copy(), request.mode)
            if layout in ("native", "variable"):
                return self.adapter.to_native(array.copy(), request.mode, layout == "variable")
            return _on_host(array, layout)

        return list(map(given, request.tensors, request.layouts))

    def _execute(self, request: Request, reply: Reply) -> None:
        adapter, mode = self.adapter, request.mode
        tensors = self.inputs(request)
        before = [self._bytes(tensor) for tensor in tensors]
        function = self._prepare(request, tensors)
        aside = None if request.others is None else replace(request, tensors=request.others)
        if aside:
            call_aside(function, used := self.inputs(aside))
            tensors = refilled(used, tensors)
        if mode.gradient and mode.derivative != "reverse":
            outputs = self._by_each_element(request, function, tensors, reply)
        elif mode.gradient:
            outputs, gradients = function(self._natives(request.cotangents, mode), *tensors)
            reply.gradients = [adapter.to_numpy(gradient) for gradient in gradients]
        else:
            outputs = function(*tensors, *(self._results[position] for position in request.earlier))
        if request.position is not None:
            self._results[request.position] = outputs
        self._note(reply, outputs, tensors, before)
        if aside:
            reply.outputs = map_arrays(np.copy, reply.outputs)
            call_aside(function, self.inputs(aside))
            pairs = zip(arrays_in(reply.outputs), arrays_in(self.plain(outputs)), strict=True)
            reply.overwritten = any(old.tobytes() != new.tobytes() for old, new in pairs)

    def _natives(self, arrays: Sequence[Array], mode: Mode) -> list[Any]:
        return [self.adapter.to_native(array, mode, False) for array in arrays]

    def _note(self, reply: Reply, outputs: Any, tensors: list[Any], before: list[Any]) -> None:
        """Put a call's outputs in its reply, and which of its tensors are not as they were before."""
        reply.outputs, reply.fields = self.plain(outputs), getattr(outputs, "_fields", ())
        reply.modified = [n for n, tensor in enumerate(tensors) if self._bytes(tensor) != before[n]]

    def _by_each_element(
        self, request: Request, function: Callable[..., Any], tensors: list[Any], reply: Reply
    ) -> Any:
        """Fill in the reply's derivatives, and return the outputs."""
        natives = functools.partial(self._natives, mode=request.mode)
        is_second = request.mode.derivative == "second"
        leading = [natives(request.cotangents)] * is_second
        sources = [self.adapter.to_numpy(tensors[n]) for n in request.differentiate]

        def run(tangents: list[Array]) -> list[Array]:
            found = function(*leading, natives(tangents), *tensors)[1]
            return list(map(self.adapter.to_numpy, found))

        reply.gradients, hessian = by_each_element(run, sources, request.cotangents)
        reply.hessian = hessian if is_second else None
        return function(*leading, natives(list(map(np.zeros_like, sources))), *tensors)[0]

    def _prepare(self, request: Request, tensors: list[Any]) -> Callable[..., Any]:
        """Return the call as its mode runs it. A sequence keeps these to its end, so that a stale one shows."""
        forms = [(tensor.dtype, tensor.shape) for tensor in request.tensors]
        key = (
            repr(
                (
                    request.target,
                    request.mode,
                    request.arguments,
                    request.layouts,
                    request.context,
                    forms,
                    request.shapes,
                )
            )
            if request.mode.traces
            else ""
        )
        if not key or key not in self._prepared:
            if request.position is None:
                self._prepared.clear()
            self._prepared[key] = self.adapter.prepare(self.program(request), request.mode, tensors)
        return self._prepared[key]

    def program(self, request: Request) -> Program:
        return Program(
            bound(request.target, request),
            differentiate=request.differentiate,
            floating=floating,
            shapes=request.shapes,
        )

    def _bytes(self, tensor: Any) -> Any:
        array = tensor if isinstance(tensor, np.ndarray) else self.adapter.to_numpy(tensor)
        return array.shape, array.tobytes()

    def plain(self, outputs: Any) -> Any:
        if isinstance(outputs, list | tuple):
            return tuple(map(self.plain, outputs))
        if outputs is None or isinstance(outputs, bool):
            return outputs
        try:
            return self.adapter.to_numpy(outputs)
        except TypeError:
            return Foreign(f"{type(outputs).__module__}.{type(outputs).__name__}")

    def extension(self, target: str, *arguments: Any) -> Any:
        """Calls "module:function" here, with this worker as its first argument."""
        return pkgutil.resolve_name(target)(self, *arguments)


def _described(result: Any) -> list[tuple[Any, str]]:
    if hasattr(result, "shape"):
        return [(result.shape, result.dtype.name)]
    return [pair for item in result or () for pair in _described(item)]
