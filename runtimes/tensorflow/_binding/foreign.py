"""Runs a foreign kernel as a `tf.numpy_function`, with its backward kernel as the gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from opspec import errors
from opspec.runtimes.common import foreign
from opspec.runtimes.common.deferred import Unknown
from opspec.runtimes.common.foreign import Arguments, Form, flat, has_derivative, mapped
from opspec.runtimes.common.literals import Array
from opspec.runtimes.tensorflow._private import (
    host_view,
    is_watched,
    may_differentiate,
    saving,
    under_xla,
)


def _is_inexact(tensor: Tensor) -> bool:
    return has_derivative(tensor.dtype.name)


class ForeignOp(foreign.ForeignOp):
    def __call__(self, *values: Any) -> Any:
        arguments = self.named(values)
        tensors = list(map(tf.convert_to_tensor, self.tensors(arguments)))
        arguments = self.with_tensors(arguments, tensors)
        if not may_differentiate():
            return self.result(mapped(self.on_backend, self.forward(arguments)))
        if under_xla() or saving():
            holder = "XLA" if under_xla() else "a SavedModel"
            message = f"a graph calls a foreign kernel through Python, which {holder} cannot do"
            raise self.error("calls-back", message)
        # Sizes that are tensors follow the inputs.
        types = self.definition.arguments
        sizes = [n for n in types if types[n].startswith("size") and tf.is_tensor(arguments[n])]
        forms = self.forms(arguments | dict.fromkeys(sizes, Unknown(None)))
        layout, count = self.with_tensors(arguments, [0] * len(tensors)), len(tensors)
        tensors += [arguments[name] for name in sizes]
        layout |= dict.fromkeys(sizes)

        def filled(given: Sequence[Any]) -> Arguments:
            known = dict(zip(sizes, map(int, given[count:]), strict=True))
            return self.with_tensors(layout, given[:count]) | known

        pairs = list(zip(self.owners(layout), tensors, strict=False))
        listed = self.definition.gradient
        wanted = [
            position
            for position, (name, tensor) in enumerate(pairs)
            if _is_inexact(tensor) and (name in listed or not listed or is_watched([tensor]))
        ]

        @tf.custom_gradient  # type: ignore[untyped-decorator]
        def run(*tensors: Tensor) -> Any:
            results = self._called_back(
                lambda t: flat(self.forward(filled(t))), tensors, flat(forms)
            )

            def gradient(*incoming: Any) -> list[Tensor | None]:
                cotangents = [
                    tf.zeros_like(result) if each is None else tf.convert_to_tensor(each)
                    for each, result in zip(incoming, results, strict=True)
                    if _is_inexact(result)
                ]
                if not (cotangents and wanted):
                    return [_unknown_gradient(t) if cotangents else None for t in tensors]
                self.backward_kernel(
                    layout, wanted
                )  # From a graph, its error would lose its class.
                found = self._gradients(filled, cotangents, tensors, wanted)
                return [
                    found[n] if n in found else _unknown_gradient(t) for n, t in enumerate(tensors)
                ]

            return results, gradient

        results = iter(run(*tensors))
        return self.result(mapped(lambda _: next(results), forms))

    def to_host(self, tensor: Tensor) -> Array:
        return np.asarray(host_view(tensor))

    def from_host(self, array: Array, like: Sequence[Tensor]) -> Tensor:
        return tf.constant(array)

    def _gradients(
        self,
        filled: Callable[[Sequence[Any]], Arguments],
        cotangents: list[Tensor],
        tensors: Sequence[Tensor],
        wanted: list[int],
    ) -> dict[int, Tensor]:
        count = len(cotangents)
        forms = [Form(tuple(tensors[n].shape), tensors[n].dtype.name) for n in wanted]

        def backward(given: Sequence[Any]) -> list[Any]:
            return self.backward(given[:count], filled(given[count:]), wanted)

        def refuse(*_: object) -> None:
            raise self.only_reverse_mode()

        once = tf.custom_gradient(
            lambda *given: (self._called_back(backward, given, forms), refuse)
        )
        return dict(zip(wanted, once(*cotangents, *tensors), strict=True))

    def _called_back(
        self, function: Callable[..., Any], tensors: Sequence[Tensor], forms: list[Form]
    ) -> list[Tensor]:
        if tf.executing_eagerly():
            return list(map(self.on_backend, function(tensors)))

        def callback(*arrays: Any) -> list[Array]:
            try:
                return list(map(self.on_host, function(list(map(np.asarray, arrays)))))
            except errors.OpError as error:
                # The graph makes an InvalidArgumentError of this, as it does of any broken rule.
                raise ValueError(str(error)) from None

        dtypes = [tf.as_dtype(form.dtype) for form in forms]
        results = (
            tf.numpy_function(callback, list(tensors), dtypes, stateful=False) if forms else []
        )
        for result, form in zip(results, forms, strict=True):
            result.set_shape(form.shape)
        return list(results)


def _unknown_gradient(tensor: Tensor) -> Tensor | None:
    """Return the gradient by an input that the spec does not list, and that no tape was seen to watch.

    A tape around a `tf.function` has its graph differentiated by every input, wanted or not. An error
    would stop calls that never use this gradient, and None would pass for zero in those that do.
    """
    if tf.executing_eagerly() or not _is_inexact(tensor):
        return None
    return tf.fill(tf.shape(tensor), tf.constant(np.nan, tensor.dtype))
