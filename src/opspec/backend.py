"""The interface between opspec and an array framework.

A `Backend` describes one framework without importing it. Its support module gives generated
bindings their `Call`; its `Adapter` lets the conformance runner execute them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["Adapter", "Backend", "Mode", "Program"]

#: A tensor or variable of whichever framework a backend uses. They have no base class in common.
Tensor: TypeAlias = Any
Array: TypeAlias = "NDArray[Any]"

#: The rows of each profile's table of budgets.
BudgetClass = Literal[
    "plain",
    "eager",
    "eager-gradient",
    "compiled-eager",
    "main-compiled",
    "compiled",
    "compiled-gradient",
    "64-bit",
    "other",
]


@dataclass(frozen=True)
class Mode:
    """One way of running an op."""

    name: str
    _: KW_ONLY
    #: What a broken rule on values does: raise the spec's class, raise the framework's own error
    #: with the op and rule in it, or give the rule's compiled result.
    value_rules: Literal["raise", "assert", "compiled"] = "raise"
    #: The op is traced, and gets its tensors as arguments of the traced function.
    traces: bool = False
    #: Dimensions are unknown while tracing, so a rule on shapes raises the framework's own error.
    open_shapes: bool = False
    #: Output shapes must be known while tracing, so an op whose sizes the data decides cannot run.
    static_outputs: bool = False
    #: 64-bit dtypes become 32-bit ones.
    narrows: bool = False
    #: The mode also computes gradients.
    gradient: bool = False
    #: Ops with effects run in this mode.
    effects: bool = False
    #: Its traced code can call Python on each run, and so holds the ops that a spec marks `in_graphs`.
    calls_back: bool = False
    #: Inputs that a spec marks `sharded` are spread over the devices. Only families with one have it.
    sharded: bool = False
    #: What a new set of shapes and dtypes costs, from 0 (nothing) to 2 (a compilation).
    cost: Literal[0, 1, 2] = 0
    #: The mode runs only in a project that asks for all modes, or when it is named; and on few cases.
    optional: bool = False
    #: An input of the kind `variable` may come as one.
    variables: bool = True
    #: How a gradient mode differentiates. `Adapter.prepare` says what each way takes and gives.
    derivative: Literal["reverse", "forward", "second"] = "reverse"
    #: Inputs other than variables get a leading batch axis of size 2. Only element 1 is checked.
    batched: bool = False
    #: `Program.shapes` names the sizes that may vary, as in "n" or "n + 2", and gives the others.
    symbolic: bool = False
    #: Several calls that raise nothing may be prepared as one program, to share a compilation.
    joins: bool = False
    #: The audit runs native ops in this mode, under this title, where `{}` is the op's own.
    #: A backend with no such mode is audited in its first.
    audit: str | None = None
    #: How the porting guide runs `{call}`, which reads the variables `{tensors}`: imports, any statements,
    #: and an expression. A gradient mode's gives that of `{call} * cotangent` by the variable `{source}`.
    audit_code: str = "{call}"
    #: For a built-in backend: the only ops of opspec's own that have the mode, and a module that it needs.
    only_for: tuple[str, ...] = ()
    requires: str | None = None
    #: What the scoreboard says that the mode does.
    summary: str = ""
    #: Tensors reach the function with the strides that they are given, in the adapter's `memory`.
    #: It is for built-in backends alone.
    strided: bool = False
    #: Which budget of cases the mode gets. Without one, `cost` and `gradient` choose.
    budget: BudgetClass | None = None
    #: Its programs can hold a foreign kernel, which they reach through Python.
    foreign: bool = True

    @property
    def budget_class(self) -> BudgetClass:
        if self.cost:
            return self.budget or ("compiled-gradient" if self.gradient else "compiled")
        return self.budget or ("eager-gradient" if self.gradient else "plain")


@dataclass(frozen=True)
class Backend:
    name: str
    _: KW_ONLY
    title: str
    #: The module whose absence means that the backend is not installed, and the command that
    #: installs it, which is empty if opspec itself depends on it.
    requires: str
    install: str
    #: The module that bindings import `Call`, `Tensor`, `TensorLike`, `DTypeLike` and `Size` from.
    support: str
    #: The `Adapter` class, as "module:Class".
    adapter: str
    #: The module that portable kernels get as `xp`, an Array API namespace. Without one, they do not run.
    namespace: str | None = None
    #: As "module:function", what takes a portable kernel and its signature, and gives the function
    #: to call in its place. It is for built-in backends alone.
    portable_wrapper: str | None = None
    modes: tuple[Mode, ...] = (Mode("eager", effects=True),)
    #: A dimension may be unknown when a binding runs.
    open_shapes: bool = False
    #: The framework has variables, which inputs of the kind `variable` may stay.
    variables: bool = False
    #: Names in the support module that the package of bindings offers too.
    exports: tuple[str, ...] = ()
    #: Variables to set in the process that runs the suite, by device ("cpu", "gpu" or "tpu").
    environment: Mapping[str, Mapping[str, str]] = field(default_factory=lambda: {"cpu": {}})
    #: For a plug-in that brings some of opspec's own ops: which, and the package that has their bindings.
    ops: tuple[str, ...] = ()
    package: str | None = None
    #: How the environment variables begin that change results, and so go into a failure's script.
    settings: tuple[str, ...] = ()
    #: The backend's tensors are NumPy arrays, so any function on it takes strided and read-only ones.
    numpy_tensors: bool = False
    #: How a page makes a tensor: an import, and code with `{values}` and `{dtype}`. By default, by NumPy.
    constructor: tuple[str, str] | None = None
    #: The framework has autocast, for which `Call.autocast` decorates bindings. It is for built-in backends alone.
    autocasts: bool = False
    #: The module with which `opspec tpu` compiles. It is for built-in backends alone.
    tpu_compiler: str | None = None
    #: The backend has opspec's own ops with effects. It is for built-in backends alone.
    has_engine: bool = True
    #: The module whose `ForeignOp` runs foreign kernels. It is for built-in backends alone.
    foreign: str = "opspec.runtimes.common.foreign"


@dataclass(frozen=True)
class Program:
    """A call of an op as a function of its tensors alone."""

    function: Callable[..., Any]
    _: KW_ONLY
    #: The positions of the tensors to differentiate by, in a gradient mode.
    differentiate: tuple[int, ...] = ()
    #: The function's floating outputs that have a cotangent, as a flat list. Complex cotangents
    #: and gradients follow the convention of PyTorch and TensorFlow.
    floating: Callable[[Any], list[Tensor]] = list
    #: Each tensor's shape as tracing should see it; None for a dimension to leave open.
    shapes: tuple[tuple[int | str | None, ...], ...] = ()


class Memory(Protocol):
    """The memory of one call, in which stray reads and writes show."""

    def place(
        self, array: Array, title: str, strides: Sequence[int] | None = None, offset: int = 0
    ) -> Tensor:
        """Return a NumPy array as the framework's view of a larger buffer. Raises MemoryError."""

    def run(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call a function, with what it allocates poisoned and guarded."""

    def overruns(self) -> list[str]:
        """Say where the call has written outside its tensors."""


class Adapter(ABC):
    """Runs programs on one framework, in the process that the runner starts for it."""

    def __init__(self, device: str) -> None:
        """Raises RuntimeError if there is no such device."""
        self.device = device

    @abstractmethod
    def versions(self) -> dict[str, str]:
        """Return the versions of the packages in use, the framework's first."""

    def cache_in(self, folder: str) -> None:  # noqa: B027
        """Keep compiled programs in `folder` from one run to the next, if the framework can."""

    def device_name(self) -> str:
        return self.device

    def context(self, mode: Mode) -> AbstractContextManager[object]:
        """Return the framework's settings for a mode."""
        return nullcontext()

    @abstractmethod
    def to_native(self, array: Array, mode: Mode, variable: bool) -> Tensor:
        """Return a NumPy array as the framework's tensor, or as its variable where the mode has those."""

    def to_sharded(self, array: Array, mode: Mode) -> Tensor:
        """Return a NumPy array with its rows spread over the devices, for a backend with a sharded mode."""
        raise NotImplementedError

    def memory(self, poison: bool = True) -> Memory:
        """Return the memory for one call, for a backend with a `strided` mode."""
        raise NotImplementedError

    @abstractmethod
    def to_numpy(self, tensor: Tensor) -> Array:
        """Return a tensor or variable as a NumPy array. Raises TypeError for anything else."""

    def is_mutable(self, tensor: Tensor) -> bool:
        """Say whether an op that writes in place must leave its result in this tensor."""
        return False

    def prepare(
        self, program: Program, mode: Mode, tensors: Sequence[Tensor]
    ) -> Callable[..., Any]:
        """Return `program` as `mode` runs it, for tensors with the dtypes and shapes of `tensors`.

        In a gradient mode the result takes a list of cotangents before the tensors, and returns the
        outputs and a list of gradients. In forward mode it takes and returns tangents instead. For
        second derivatives it takes cotangents and then tangents, and its list holds the gradients of
        the first gradients times those tangents: by each cotangent, and then by each source.
        """
        return program.function

    def definitions(self, mode: Mode) -> str | None:
        """Return Python from which a script repeats a failure exactly. Without it the call is eager.

        It defines `prepare(program)`, `to_native(array, variable)` and `to_numpy(tensor)` for `mode`,
        and in a sharded mode `to_sharded(array)`.
        """
        return None

    def is_assertion(self, error: Exception) -> bool:
        """Say whether `error` is what the framework raises for a check that fails inside a graph."""
        return False
