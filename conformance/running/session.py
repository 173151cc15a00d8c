"""Everything that a run needs, as plain data: contracts, their implementations, and a selection."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from opspec.backend import Backend, Mode
from opspec.conformance.contract import Contract
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.limitations import Limitation
from opspec.conformance.running.selection import Selection


@dataclass(frozen=True)
class Session:
    selection: Selection
    #: By op.
    contracts: Mapping[str, Contract]
    #: By op and backend. A backend that lacks the op has one with no target.
    implementations: Mapping[tuple[str, str], Implementation]
    limitations: tuple[Limitation, ...] = ()
    #: The folders that references, bindings and kernels are imported from.
    import_paths: tuple[str, ...] = ()
    #: Whether the optional modes run without being named.
    all_modes: bool = False

    @property
    def backends(self) -> dict[str, Backend]:
        return {each.backend.name: each.backend for each in self.implementations.values()}

    def usual_modes(self, modes: tuple[Mode, ...]) -> list[Mode]:
        """Return those of `modes` that a run takes unless it names some."""
        return [mode for mode in modes if self.all_modes or not mode.optional]

    def chosen_modes(self, modes: tuple[Mode, ...]) -> list[Mode]:
        """Return those of `modes` that this run takes."""
        named = [mode for mode in modes if mode.name in self.selection.modes]
        return named if self.selection.modes else self.usual_modes(modes)

    def limitations_of(self, op: str, backend: str, version: str, mode: Mode) -> list[Limitation]:
        device = self.selection.device
        return [e for e in self.limitations if e.concerns(op, backend, version, device, mode.name)]
