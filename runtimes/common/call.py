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

from collections.abc import Mapping
from types import MappingProxyType

from opspec import errors
from opspec.runtimes.common.aliases import Tensor
from opspec.runtimes.common.call_signatures import SignatureMemory


class BaseCall(SignatureMemory):
    """Works on NumPy arrays. A backend overrides what its own tensors need."""

    #: By name, the inputs that the op is differentiable by.
    _differentiable: Mapping[str, Tensor] = MappingProxyType({})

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
