"""Runs the kernel of an op that writes some of its inputs, and sees that the caller's tensors get the results.

A kernel may write an input and return it, or return a new value, which is then stored. Whatever
would lose a write, or make a result depend on the order of writes, is refused before the kernel runs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opspec import errors
from opspec.runtimes.common.aliases import Tensor
from opspec.runtimes.common.call_hooks import CallHooks
from opspec.runtimes.common.call_rules import rule_of

# Whether two strided views share an element is NP-complete. Past this effort, they count as sharing.
_MOST_WORK = 1_000_000
REPEATS_ELEMENTS = "it is broadcast, or its elements overlap in memory; pass a copy"


def share_memory(first: np.ndarray[Any, Any], second: np.ndarray[Any, Any]) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def repeats_elements(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Say whether two indices of a view have the same address."""
    if 0 in shape:
        return False
    axes = sorted((abs(step), size) for size, step in zip(shape, strides, strict=True) if size > 1)
    reach = 0
    for step, size in axes:
        if not step:
            return True
        if step <= reach:  # The axes interleave, which only the addresses themselves can settle.
            offsets = functools.reduce(np.add.outer, (np.arange(n) * each for each, n in axes))
            return np.unique(offsets).size < offsets.size
        reach += step * (size - 1)
    return False


def _leaves(value: object) -> Iterator[Tensor]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    elif value is not None:
        yield value


class Writes:
    """The writes of one call. It works on NumPy arrays; a backend overrides the first section.

    `outputs` names, for each output, the input that it is written to, or has None. `given` has those
    inputs as the caller passed them, and `inputs` has every input as the kernel gets it.
    """

    def obstacle(self, given: Tensor) -> str | None:
        """Say why an argument can be neither written nor taken as an immutable tensor, if so."""
        if isinstance(given, self.call.native):
            return None
        if self.call.native or not isinstance(given, np.ndarray):
            kind = "a NumPy array" if isinstance(given, np.ndarray) else f"a {type(given).__name__}"
            return f"it is {kind}, and only a copy would be written; pass this backend's own tensor"
        if not given.flags.forc and repeats_elements(given.shape, given.strides):
            return REPEATS_ELEMENTS
        return None if given.flags.writeable else "it is read-only; pass a copy"

    def is_mutable(self, given: Tensor) -> bool:
        return True

    def overlap(self, target: Tensor, other: Tensor) -> bool:
        """Say whether writing the mutable `target` may change `other`."""
        if isinstance(target, np.ndarray) and isinstance(other, np.ndarray):
            return share_memory(target, other)
        return target is other

    def is_whole(self, target: Tensor, result: Tensor) -> bool:
        """Say whether a result is the target under another name, so that storing it moves nothing."""
        if not (isinstance(target, np.ndarray) and isinstance(result, np.ndarray)):
            return False
        return target.strides == result.strides and target.ctypes.data == result.ctypes.data

    def copy(self, tensor: Tensor) -> Tensor:
        return tensor.copy()

    def has_shape_of(self, result: Tensor, tensor: Tensor) -> bool:
        return tuple(result.shape) == tuple(tensor.shape)

    def store(self, target: Tensor, result: Tensor) -> Tensor:
        """Write a result, which may be the target itself, and return what the op returns."""
        if result is not target:
            target[...] = result
        return target

    # The same for every backend.

    def __init__(
        self,
        call: CallHooks,
        outputs: Sequence[str | None],
        given: Mapping[str, Tensor],
        inputs: Mapping[str, Tensor],
    ) -> None:
        self.call, self._outputs, self._inputs = call, outputs, inputs
        self._targets = {
            name: value for name, value in given.items() if self._is_target(name, value)
        }
        for name, target in self._targets.items():
            for other, value in inputs.items():
                tensors = _leaves(self._targets.get(other, value)) if other != name else ()
                if any(self.overlap(target, tensor) for tensor in tensors):
                    raise self._refusal(name, f"it shares memory with {other}; pass a copy of one")

    def _is_target(self, name: str, given: Tensor) -> bool:
        if not (obstacle := self.obstacle(given)):
            return self.is_mutable(given)
        if isinstance(given, np.ndarray) and not given.size:  # There is no write to lose.
            return False
        raise self._refusal(name, obstacle)

    def _refusal(self, name: str, reason: str) -> errors.OpError:
        message = "{} cannot be written in place: {}"
        rule = rule_of(name, "writable")
        return self.call.error(errors.InvalidArgumentError, rule, message, name, reason)

    def run(self, kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        returned = self.call.run(kernel, *args, **kwargs)
        count = len(self._outputs)
        if count > 1 and not (isinstance(returned, tuple | list) and len(returned) == count):
            raise self._wrong_result(f"{count} outputs", f"a {type(returned).__name__}")
        pairs = zip(self._outputs, returned if count > 1 else [returned], strict=True)
        # No store may change a result, or come before a result is found wrong.
        ready = [(name, self._ready(name, result)) for name, result in pairs]
        results = tuple(
            self.store(self._targets[name], result) if name in self._targets else result
            for name, result in ready
        )
        return results if count > 1 else results[0]

    def _ready(self, name: str | None, result: Any) -> Any:
        """Return a result in memory that no store changes, or as the input that the kernel wrote."""
        if name is not None:
            if result is self._inputs[name]:
                return result
            self._check_form(name, result)
        if isinstance(result, list | tuple):
            is_shared = any(map(self._is_shared, _leaves(result)))
            return [self._ready(None, item) for item in result] if is_shared else result
        own = self._targets.get(name or "")
        if own is not None and self.is_whole(own, result):
            return result
        return self.copy(result) if self._is_shared(result) else result

    def _is_shared(self, result: Tensor) -> bool:
        return any(self.overlap(target, result) for target in self._targets.values())

    def _check_form(self, name: str, result: Any) -> None:
        """A store would cast or broadcast a wrong result, and so hide it."""
        tensor, dtype = self._inputs[name], self.call.dtype
        if not (hasattr(result, "dtype") and hasattr(result, "shape")):
            raise self._wrong_result(f"{name} or its new value", repr(result)[:80])
        if dtype(result) != dtype(tensor) or not self.has_shape_of(result, tensor):
            expected, found = (f"{dtype(each)}{list(each.shape)}" for each in (tensor, result))
            raise self._wrong_result(f"{expected} for {name}", found)

    def _wrong_result(self, expected: str, found: str) -> errors.OpError:
        message = "the kernel must return {}, not {}"
        error = errors.FailedPreconditionError
        return self.call.error(error, "kernel-result", message, expected, found)
