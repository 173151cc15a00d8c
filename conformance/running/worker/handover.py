"""Hands one call's tensors to a backend, and sees afterwards what the call has damaged."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from opspec.backend import Adapter, Tensor
from opspec.conformance.layouts import View
from opspec.conformance.protocol import Reply, Request
from opspec.conformance.tensors import Array, map_arrays

#: A tensor's shape and bytes.
_Contents = tuple[tuple[int, ...], bytes]


class NoRoom(Exception):
    """The device cannot hold the buffer of a view."""


def _on_host(array: Array, layout: str) -> Array:
    if layout == "strided" and array.ndim:
        backing = np.zeros((*array.shape[::-1], 2), array.dtype)
        view = backing[..., 0].T[::-1]
        view[...] = array
        return view
    copy = array.copy()
    copy.flags.writeable = layout != "read-only"
    return copy


class Handover:
    """Raises NoRoom."""

    def __init__(self, adapter: Adapter, request: Request) -> None:
        self._adapter, self._request = adapter, request
        self._memory = adapter.memory(request.poison) if request.mode.strided else None
        titles = [f"its input {title}" for title in request.titles]
        self.tensors = list(map(self._given, request.tensors, request.layouts, titles))
        pairs = zip(request.cotangents, request.cotangent_views, strict=True)
        self.cotangents = [self._given(a, view or "native", "a cotangent") for a, view in pairs]
        self._inputs_before = list(map(self._contents, self.tensors))
        self._cotangents_before = list(map(self._contents, self.cotangents))

    def _given(self, array: Array, layout: str | View, title: str) -> Tensor:
        adapter, mode = self._adapter, self._request.mode
        if isinstance(layout, View):
            assert self._memory
            try:
                return self._memory.place(array, title, *layout)
            except MemoryError:
                raise NoRoom from None
        if layout == "sharded":
            return adapter.to_sharded(array.copy(), mode)
        if layout in ("strided", "read-only"):
            return _on_host(array, layout)
        if self._memory:
            return self._memory.place(array, title)
        return adapter.to_native(array.copy(), mode, layout == "variable")

    def _contents(self, tensor: Tensor) -> _Contents:
        array = tensor if isinstance(tensor, np.ndarray) else self._adapter.to_numpy(tensor)
        return array.shape, array.tobytes()

    def _changed(self, tensors: list[Tensor], before: list[_Contents]) -> list[int]:
        return [n for n, tensor in enumerate(tensors) if self._contents(tensor) != before[n]]

    def run(self, function: Callable[..., Any], *arguments: object) -> Any:
        if not self._memory:
            return function(*arguments)
        return self._memory.run(self._repeatable(function), *arguments)

    def _repeatable(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Guarded memory may make a call again, which must not find what the first attempt wrote."""
        request, attempts = self._request, itertools.count()

        def attempt(*arguments: object) -> Any:
            for n in request.written if next(attempts) else ():
                array = request.tensors[n].copy()
                self.tensors[n][...] = self._adapter.to_native(array, request.mode, False)
            return function(*arguments)

        return attempt if request.written else function

    def note_writes(self, reply: Reply) -> None:
        """Put in the reply which inputs were written by a call that then raised."""
        for n in self._request.written:
            if self._contents(self.tensors[n]) != self._inputs_before[n]:
                reply.modified.append(self._request.titles[n])

    def note_damage(self, reply: Reply) -> None:
        """Put in the reply which inputs, cotangents and guard bands are not as they were."""
        request, changed = self._request, self._changed(self.tensors, self._inputs_before)
        if not request.overwrites:
            reply.modified = [request.titles[n] for n in changed if n not in request.written]
        for n in request.written:
            if n in changed or self._adapter.is_mutable(self.tensors[n]):
                reply.written[request.titles[n]] = self._adapter.to_numpy(self.tensors[n]).copy()
        if request.written:  # The outputs are those tensors, which a later turn may write again.
            reply.outputs = map_arrays(np.copy, reply.outputs)
        reply.modified_cotangents = self._changed(self.cotangents, self._cotangents_before)
        reply.overruns = self._memory.overruns() if self._memory else []
