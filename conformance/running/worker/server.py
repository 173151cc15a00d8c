"""A backend's process. It only runs calls: a checker knows what they should give."""

from __future__ import annotations

import functools
import itertools
import os
import pkgutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from opspec._base.bytecode import ignore_stale_bytecode
from opspec.backend import Adapter, Program, Tensor
from opspec.conformance.protocol import Foreign, Raised, Ready, Reply, Request, Slot, Start
from opspec.conformance.running.worker.handover import Handover, NoRoom
from opspec.conformance.running.worker.jacobians import by_each_element, floating
from opspec.conformance.running.worker.reuse import call_aside, copied, refilled
from opspec.conformance.tensors import Array, arrays_in, map_arrays
from opspec.conformance.tracebacks import place_of
from opspec.errors import OpError

T = TypeVar("T")


def _fill(value: object, tensors: Sequence[object]) -> object:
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

    overwrites, written = request.overwrites, request.written

    def call(*tensors: Tensor) -> object:
        if overwrites:
            tensors = tuple(t if n in written else copied(t) for n, t in enumerate(tensors))
        filled = [(name, _fill(value, tensors)) for name, value in arguments.items()]
        return function(*[value for _, value in filled[:positional]], **dict(filled[positional:]))

    return call


def _split(items: Sequence[T], lengths: list[int]) -> list[Sequence[T]]:
    edges = [0, *itertools.accumulate(lengths)]
    return [items[start:stop] for start, stop in itertools.pairwise(edges)]


def _joined(programs: list[Program]) -> Program:
    """Return a program that takes the tensors of all these in turn, and gives a tuple of their outputs."""
    lengths = [len(program.shapes) for program in programs]
    places = zip(programs, _split(range(sum(lengths)), lengths), strict=True)

    def function(*tensors: Tensor) -> tuple[object, ...]:
        pairs = zip(programs, _split(tensors, lengths), strict=True)
        return tuple(program.function(*own) for program, own in pairs)

    return Program(
        function,
        differentiate=tuple(own[n] for program, own in places for n in program.differentiate),
        floating=lambda outputs: [
            leaf
            for program, own in zip(programs, outputs, strict=True)
            for leaf in program.floating(own)
        ],
        shapes=tuple(shape for program in programs for shape in program.shapes),
    )


class Worker:
    def __init__(self, start: Start, _send: Callable[[object], None]) -> None:
        sys.path[:0] = start.import_paths
        ignore_stale_bytecode()
        self.adapter: Adapter = pkgutil.resolve_name(start.backend.adapter)(start.device)
        if start.cache:
            self.adapter.cache_in(os.path.join(start.cache, start.backend.name))
        self._start = start
        self._prepared: dict[str, Callable[..., Any]] = {}
        self._results: dict[int, object] = {}

    def ready(self) -> Ready:
        adapter, backend = self.adapter, self._start.backend
        given = backend.environment[self._start.device]
        module, _, name = backend.adapter.partition(":")
        return Ready(
            adapter.versions(),
            adapter.device_name(),
            {mode.name: adapter.definitions(mode) for mode in backend.modes},
            {k: v for k, v in os.environ.items() if k in given or k.startswith(backend.settings)},
            list(map(os.path.relpath, self._start.import_paths)),
            f"from {module} import {name}\n\nadapter = {name}({self._start.device!r})",
            time.process_time(),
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

    def run_each(self, requests: Sequence[Request]) -> Iterator[Reply]:
        return map(self.run, requests)

    def run_joined(self, groups: list[list[Request]]) -> list[Reply] | None:
        """Run several signatures as one program, and return the replies in order. None if any raises.

        Each turn takes the next request of every group. A group that has run out repeats its last.
        """
        mode, replies = groups[0][0].mode, [[Reply() for _ in group] for group in groups]
        calls: dict[int, Handover] = {}
        function = None
        try:
            with self.adapter.context(mode):
                for turn in range(max(map(len, groups))):
                    due = {n: group[turn] for n, group in enumerate(groups) if turn < len(group)}
                    calls |= {n: Handover(self.adapter, request) for n, request in due.items()}
                    tensors = [tensor for call in calls.values() for tensor in call.tensors]
                    if function is None:
                        programs = [self.program(group[0]) for group in groups]
                        function = self.adapter.prepare(_joined(programs), mode, tensors)
                    # What the program allocates is laid to its first call that is due.
                    run = functools.partial(calls[min(due)].run, function)
                    if mode.gradient:
                        cotangents = [each for call in calls.values() for each in call.cotangents]
                        outputs, gradients = run(cotangents, *tensors)
                    else:
                        outputs, gradients = run(*tensors), []
                    by_group = _split(gradients, [len(group[0].differentiate) for group in groups])
                    for n in due:
                        replies[n][turn].gradients = list(map(self.adapter.to_numpy, by_group[n]))
                        self._note(replies[n][turn], outputs[n], calls[n])
        except (Exception, SystemExit):
            return None
        return list(itertools.chain(*replies))

    def run(self, request: Request) -> Reply:
        reply, began = Reply(), time.process_time()
        with self.adapter.context(request.mode):
            try:
                name, *arguments = request.context or ("contextlib:nullcontext",)
                with pkgutil.resolve_name(name)(*arguments):
                    self._execute(request, reply)
            except NoRoom:
                reply.not_run = "this device has no room for views that reach past 2**31 elements"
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
        reply.cpu_seconds = time.process_time() - began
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

    def _execute(self, request: Request, reply: Reply) -> None:
        adapter, mode = self.adapter, request.mode
        call = Handover(adapter, request)
        function = self._prepare(request, call.tensors)
        aside = None if request.others is None else replace(request, tensors=request.others)
        if aside:
            call.tensors = refilled(self._call_aside(function, aside), call.tensors)
        if mode.gradient and mode.derivative != "reverse":
            outputs = self._by_each_element(request, function, call, reply)
        elif mode.gradient:
            outputs, gradients = call.run(function, call.cotangents, *call.tensors)
            reply.gradients = [adapter.to_numpy(gradient) for gradient in gradients]
        else:
            earlier = [self._results[position] for position in request.earlier]
            try:
                outputs = call.run(function, *call.tensors, *earlier)
            except Exception:
                call.note_writes(reply)
                raise
        if request.position is not None:
            self._results[request.position] = outputs
        self._note(reply, outputs, call)
        if aside:
            reply.outputs = map_arrays(np.copy, reply.outputs)
            self._call_aside(function, aside)
            pairs = zip(arrays_in(reply.outputs), arrays_in(self.plain(outputs)), strict=True)
            reply.overwritten = any(old.tobytes() != new.tobytes() for old, new in pairs)

    def _call_aside(self, function: Callable[..., Any], request: Request) -> list[Tensor]:
        """Make a call whose result is not judged, and return the tensors that it had."""
        call = Handover(self.adapter, request)
        call_aside(functools.partial(call.run, function), call.tensors)
        return call.tensors

    def _note(self, reply: Reply, outputs: object, call: Handover) -> None:
        reply.outputs, reply.fields = self.plain(outputs), getattr(outputs, "_fields", ())
        call.note_damage(reply)

    def _by_each_element(
        self, request: Request, function: Callable[..., Any], call: Handover, reply: Reply
    ) -> object:
        """Fill in the reply's derivatives, and return the outputs."""
        is_second = request.mode.derivative == "second"
        leading = [call.cotangents] if is_second else []
        sources = [self.adapter.to_numpy(call.tensors[n]) for n in request.differentiate]

        def along(tangents: list[Array]) -> Any:
            natives = [self.adapter.to_native(each, request.mode, False) for each in tangents]
            return function(*leading, natives, *call.tensors)

        def run(tangents: list[Array]) -> list[Array]:
            return list(map(self.adapter.to_numpy, along(tangents)[1]))

        reply.gradients, hessian = by_each_element(run, sources, request.cotangents)
        reply.hessian = hessian if is_second else None
        return along(list(map(np.zeros_like, sources)))[0]

    def _prepare(self, request: Request, tensors: list[Tensor]) -> Callable[..., Any]:
        """Return the call as its mode runs it. A sequence keeps these to its end, so that a stale one shows."""
        forms = [(tensor.dtype, tensor.shape) for tensor in request.tensors]
        key = (
            repr(
                (
                    request.target,
                    request.mode,
                    request.arguments,
                    request.layouts,
                    request.cotangent_views,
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
            floating=functools.partial(floating, with_complex=request.has_complex_cotangents),
            shapes=request.shapes,
        )

    def plain(self, outputs: object) -> object:
        if isinstance(outputs, list | tuple):
            return tuple(map(self.plain, outputs))
        if outputs is None or isinstance(outputs, bool):
            return outputs
        try:
            return self.adapter.to_numpy(outputs)
        except TypeError:
            return Foreign(f"{type(outputs).__module__}.{type(outputs).__name__}")

    def call_named(self, target: str, *arguments: object) -> object:
        """Call "module:function" with this worker, where only this process may import that module."""
        return pkgutil.resolve_name(target)(self, *arguments)


def _described(result: Any) -> list[tuple[object, str]]:
    if hasattr(result, "shape"):
        return [(result.shape, result.dtype.name)]
    return [pair for item in result or () for pair in _described(item)]
