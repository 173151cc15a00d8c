"""A function that is held to a contract: a binding, a user's `--impl`, or a framework's own op."""

from __future__ import annotations

from dataclasses import dataclass, replace

from opspec._base.declarations import Declaration
from opspec.backend import Backend, Mode
from opspec.conformance.accuracy.allowances import NO_ALLOWANCES, Allowances


@dataclass(frozen=True)
class Implementation:
    backend: Backend
    #: The function, as "module:function".
    target: str
    #: The modes that it can run in.
    modes: tuple[Mode, ...] = ()
    #: A binding applies the spec's rules, and takes NumPy arrays, variables and every keyword. Any
    #: other function gets only valid calls, with the backend's own tensors.
    is_binding: bool = False
    #: How inexact its steps may be, where a bound is derived.
    allowances: Allowances = NO_ALLOWANCES
    #: The modules that have the backend's bindings and the shape functions, and the package of the
    #: backend's kernels. A sequence calls the other ops, and resets the state, through these.
    bindings: str = ""
    shapes: str = ""
    kernels: str = ""
    #: What a user's function says of itself, if it does.
    declaration: Declaration | None = None
    #: Whether the memory around its tensors, and what it allocates, holds poison or zeros.
    poison: bool = True

    def binding_of(self, op: str) -> Implementation:
        """Return the binding of an op on the same backend."""
        return replace(self, target=f"{self.bindings}:{op}", is_binding=True, declaration=None)
