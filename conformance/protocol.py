"""What a checker and a backend's process say to each other."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from opspec.backend import Backend, Mode
from opspec.conformance.layouts import View
from opspec.conformance.tensors import Array


@dataclass(frozen=True)
class Start:
    backend: Backend
    device: str
    import_paths: list[str]
    #: The folder for compiled programs, if they are to be kept.
    cache: str | None = None


@dataclass(frozen=True)
class Ready:
    versions: dict[str, str]
    device: str
    #: By mode, what the adapter's `definitions` gives.
    definitions: dict[str, str | None]
    #: The environment variables that results depend on.
    settings: dict[str, str]
    #: The folders that the runner added to the path, from the folder that it was started in.
    import_paths: list[str]
    #: Python that makes the `adapter`, for a script that needs its guarded memory.
    adapter: str
    #: The CPU time that the process took to start.
    cpu_seconds: float


@dataclass(frozen=True)
class Slot:
    """Stands in `Request.arguments` for one of `Request.tensors`."""

    number: int


@dataclass(frozen=True)
class Request:
    """Call `target`, "module:function", with the first `positional` arguments by position."""

    target: str
    mode: Mode
    arguments: dict[str, object]
    positional: int
    tensors: list[Array]
    #: For each tensor, one of `layouts.FORMS` but "reused"; "sharded"; or a `View` with these strides.
    layouts: list[str | View]
    #: For each tensor, what messages call it.
    titles: list[str]
    #: For each tensor, its shape with None or a symbol for the dimensions to leave open.
    shapes: tuple[tuple[int | str | None, ...], ...]
    differentiate: tuple[int, ...] = ()
    cotangents: list[Array] = field(default_factory=list)
    #: For each cotangent, its view, or None if it is contiguous.
    cotangent_views: list[View | None] = field(default_factory=list)
    #: The shape function to call as well, as "module:function".
    shape_function: str | None = None
    #: In a sequence: this call's position, the positions of the results that follow `tensors` as
    #: further slots, and a context manager to enter, as "module:function" and its arguments.
    position: int | None = None
    earlier: tuple[int, ...] = ()
    context: tuple[Any, ...] = ()
    #: The tensors of a call before this one, which then hold this one's values, and of a call after it.
    others: list[Array] | None = None
    #: The function writes over its tensors, so it gets copies.
    overwrites: bool = False
    #: The tensors that the op writes in place. They are never copied.
    written: tuple[int, ...] = ()
    #: Whether unused memory holds poison, in a mode that guards memory. Otherwise it holds zeros.
    poison: bool = True

    @property
    def has_complex_cotangents(self) -> bool:
        return any(cotangent.dtype.kind == "c" for cotangent in self.cotangents)


@dataclass(frozen=True)
class Raised:
    """`op` and `rule` are set for an OpError. `assertion` is the framework's error from inside a graph."""

    type: str
    text: str
    op: str | None = None
    rule: str | None = None
    assertion: bool = False
    where: str = ""


@dataclass(frozen=True)
class Foreign:
    """Stands for an output that is not one of the backend's tensors."""

    type: str


@dataclass
class Reply:
    outputs: Any = None
    #: The field names, if the outputs came as a named tuple.
    fields: tuple[str, ...] = ()
    raised: Raised | None = None
    gradients: list[Array] = field(default_factory=list)
    #: For second derivatives, by all elements of the sources in order.
    hessian: Array | None = None
    #: The titles of the inputs, and the numbers of the cotangents, that the call changed.
    modified: list[str] = field(default_factory=list)
    modified_cotangents: list[int] = field(default_factory=list)
    #: By title, what each input that the op writes in place holds now, unless it is immutable.
    written: dict[str, Array] = field(default_factory=dict)
    #: Where the call wrote outside its tensors.
    overruns: list[str] = field(default_factory=list)
    #: Why the call could not be made on this machine, if it could not.
    not_run: str = ""
    #: The CPU time that the call took, with its compilation.
    cpu_seconds: float = 0
    #: Whether the call after this one changed this one's outputs.
    overwritten: bool = False
    #: What the shape function gave, for the full shapes and for the open ones.
    described: list[Any] = field(default_factory=list)
