"""What an op must do: its spec, its reference and its golden vectors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from opspec.codegen.model import Op


@dataclass(frozen=True)
class Contract:
    op: Op
    #: The package that has a module of references for each family.
    references: str
    #: The file of golden vectors, which need not exist.
    golden: Path | None = None
    #: Whether the op's family has state, so that its cases are sequences of calls.
    has_state: bool = False
    #: The ops that such a sequence may call, by name.
    others: Mapping[str, Op] = field(default_factory=dict)

    @property
    def reference_module(self) -> str:
        return f"{self.references}.{self.op.family}"

    @property
    def reference_modules(self) -> tuple[str, ...]:
        """The family's module, which may be absent, and those of the functions that specs name."""
        ops = (self.op, *self.others.values()) if self.has_state else (self.op,)
        named = (op.reference.partition(":")[0] for op in ops if op.reference)
        return tuple(dict.fromkeys((self.reference_module, *named)))

    def of(self, name: str) -> Contract:
        """Return the contract of another op that a sequence calls."""
        return replace(self, op=self.others[name], golden=None)
