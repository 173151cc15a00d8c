"""The part of `Call` that remembers which signatures have passed their checks.

Most of a binding's rules read only dtypes, shapes and attributes, and a model repeats a few such
signatures without end. So a binding keeps the names that those rules bound, and skips the rules on
the next call with that signature. Rules on values run on every call.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import ClassVar

from opspec.runtimes.common.aliases import RuleValue, Tensor
from opspec.runtimes.common.call_arguments import ArgumentConversion

#: A family's signatures, each with the values of the names that the rest of its binding reads.
Checked = dict[Hashable, tuple[RuleValue, ...]]
# Where shapes keep changing, a family's memory starts afresh at this size.
_MOST_SIGNATURES = 4096


class SignatureMemory(ArgumentConversion):
    #: The exact classes of tensors whose `dtype` and `shape` decide every rule that reads no values.
    plain_tensors: ClassVar[set[type]] = set()
    #: The exact classes of immutable attribute values, of which no two kinds compare equal.
    plain_values: ClassVar[frozenset[type]] = frozenset({int, str, type(None)})

    _signature: Hashable = None

    def recall(
        self, checked: Checked, inputs: tuple[Tensor, ...], *attrs: object
    ) -> tuple[RuleValue, ...] | None:
        """Return what `remember` was given for these inputs and attributes, if anything."""
        key: list[Hashable] = [self.op]
        try:
            for each in inputs:
                if type(each) in self.plain_tensors:
                    key += each.dtype, each.shape
                else:
                    key.append(self._input_key(each))
            for value in attrs:
                key.append(value if type(value) in self.plain_values else self._attr_key(value))
            found = checked.get(signature := tuple(key))
        except TypeError:  # Something has no key, or a size is symbolic and so has no hash.
            return None
        self._signature = signature
        return found

    def remember(self, checked: Checked, *names: RuleValue) -> None:
        if self._signature is not None and not self.is_tracing():
            if len(checked) >= _MOST_SIGNATURES:
                checked.clear()
            checked[self._signature] = names

    def _input_key(self, value: Tensor) -> Hashable:
        if type(value) in self.plain_tensors:
            return value.dtype, value.shape
        if type(value) is tuple:
            return tuple(map(self._input_key, value))
        if value is None:
            return None
        raise TypeError

    def _attr_key(self, value: RuleValue) -> Hashable:
        """Tell apart what Python holds equal: 1, 1.0 and True, and 0.0 and -0.0."""
        kind: type = type(value)
        if kind is bool or kind is float:
            return kind, value if value or kind is bool else str(value)
        if kind is tuple or kind is list:
            plain = self.plain_values
            return tuple([each if type(each) in plain else self._attr_key(each) for each in value])
        raise TypeError
