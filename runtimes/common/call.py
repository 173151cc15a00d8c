"""One call of a binding: converts its arguments, applies its rules and runs its kernel.

`BaseCall` is built in layers, each a subclass of the one before:

    call_hooks.py      what a backend overrides; start there to write one
    rule_functions.py  the functions of the rule language
    call_rules.py      raises or defers a broken rule
    call_arguments.py  converts inputs and attributes
    call_signatures.py remembers the signatures that have passed their checks

They are one object, because a binding makes one for every call and reaches it dozens of times.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar

from opspec import errors
from opspec.runtimes.common.aliases import Tensor
from opspec.runtimes.common.call_signatures import SignatureMemory
from opspec.runtimes.common.in_place import Writes


class BaseCall(SignatureMemory):
    """Works on NumPy arrays. A backend overrides what its own tensors need."""

    #: By name, the inputs that the op is differentiable by.
    _differentiable: Mapping[str, Tensor] = MappingProxyType({})

    #: How results are written to the backend's tensors.
    writer: ClassVar[type[Writes]] = Writes

    def as_given(self, /, **inputs: Tensor) -> Mapping[str, Tensor]:
        """Keep the inputs that the op writes as they are before conversion, which may copy them."""
        return inputs

    def writing(
        self, outputs: Sequence[str | None], given: Mapping[str, Tensor], /, **inputs: Tensor
    ) -> Writes:
        """Raise unless the inputs in `given` can be written. Return what runs the kernel and writes them."""
        return self.writer(self, outputs, given, inputs)

    def keep_on_host(self) -> None:
        self.on_host = True

    def differentiable_by(self, /, **inputs: Tensor) -> None:
        """Note the inputs whose derivatives the kernel must keep, for a `run` that can tell."""
        self._differentiable = inputs

    def lost_gradient(self, name: str) -> errors.OpError:
        message = (
            "the spec has a gradient by {0}, but the kernel's result is detached from it; compute the "
            "result with differentiable ops, give the kernel a backward pass, or take {0} out of `gradient`"
        )
        return self.error(errors.FailedPreconditionError, "keeps-gradient", message, name)
