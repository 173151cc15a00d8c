"""What a spec means. Frozen, checked once when built, and ignorant of any target language.

An op's checks are one ordered list of steps. Those that the compiler derives from dtypes and shape
patterns are written in the same rule language as those in the spec, so that bindings, expected
errors, generated cases and pages all read one thing.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property
from pathlib import Path
from typing import Any

from opspec._base.diagnostics import Location
from opspec.backend import Mode
from opspec.codegen.language.expressions import Expr, Form, Query, Stage, Symbol, free_names

#: The classes in `opspec.errors` that a rule may raise.
ERRORS = (
    "DTypeError",
    "ShapeError",
    "InvalidArgumentError",
    "OutOfRangeError",
    "FailedPreconditionError",
)
#: The kinds of matrix that an input's hints may ask for.
MATRICES = ("well-conditioned", "symmetric", "positive-definite")


@dataclass(frozen=True, slots=True)
class Formula:
    """An expression with the text that it was written as."""

    source: str
    expr: Expr


@dataclass(frozen=True, slots=True)
class Loop:
    variable: str
    over: Formula
    #: As written. With several, `variable` counts positions, and they are items at that position.
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{', '.join(self.names) or self.variable} in {self.over.source}"


@dataclass(frozen=True, slots=True)
class Dimension:
    """An item of a shape pattern: one size, or a run of them."""

    size: Formula
    is_run: bool

    def __str__(self) -> str:
        return f"{self.size.source}..." if self.is_run else self.size.source

    @property
    def name(self) -> str | None:
        return self.size.expr.value if self.size.expr.form == Form.NAME else None


@dataclass(frozen=True)
class ShapePattern:
    """`dims`, or `otherwise` where there is a `condition` and it is false."""

    dims: tuple[Dimension, ...]
    condition: Formula | None = None
    otherwise: tuple[Dimension, ...] = ()

    def __str__(self) -> str:
        first, *rest = (f"[{', '.join(map(str, dims))}]" for dims in self.branches)
        return f"{first} if {self.condition.source} else {rest[0]}" if self.condition else first

    @property
    def branches(self) -> tuple[tuple[Dimension, ...], ...]:
        return (self.dims, self.otherwise) if self.condition else (self.dims,)


@dataclass(frozen=True)
class Hints:
    """What generated values keep to. No binding checks these."""

    sorted: bool = False
    splits_of: Formula | None = None
    min: Formula | None = None
    max: Formula | None = None
    finite: bool = False
    distinct: bool = False
    #: One of `MATRICES`, for the last two axes.
    matrix: str | None = None
    #: A condition on values, for the elements that reach no result and so may be anything.
    padding: Formula | None = None


@dataclass(frozen=True)
class OptIn:
    """What a user's function is tried with only if it shows that it supports it."""

    #: Optional arguments. A function shows one by having its parameter.
    arguments: tuple[str, ...] = ()
    #: By a dimension, what holds unless a function takes one of `arguments` or its `where` names it.
    sizes: Mapping[str, Formula] = field(default_factory=dict)


@dataclass(frozen=True)
class CallHints:
    """What whole generated calls keep to. No binding checks these."""

    where: tuple[Formula, ...] = ()
    #: The function beside the reference that makes the inputs' values.
    inputs: str | None = None
    opt_in: OptIn = field(default_factory=OptIn)


@dataclass(frozen=True)
class Input:
    name: str
    doc: str
    kind: str  # tensor, variable or nested
    dtypes: tuple[str, ...]
    type_variable: str | None
    shape: ShapePattern
    sharded: bool
    optional: bool
    is_list: bool
    accepts_single: bool
    min_count: int
    count: Formula | None
    each: tuple[str, ...]
    hints: Hints
    ragged: bool = False
    #: Where its type variable is half precision, it may be float32 instead.
    may_be_float32: bool = False
    #: A Python int reaches the kernel as it is, and not as a tensor.
    takes_int: bool = False

    @property
    def required(self) -> bool:
        return not self.optional

    @property
    def may_be_absent(self) -> bool:
        """Whether a valid call may give no tensor for it."""
        return self.optional or not self.min_count


@dataclass(frozen=True)
class Attr:
    name: str
    doc: str
    type: str
    required: bool
    default: Any
    choices: tuple[Any, ...]
    min: Formula | None
    max: Formula | None
    when: Formula | None
    #: None stands for a default that is not None.
    takes_none: bool = False
    #: One item may stand for a list: of `count` such items, or else of one.
    accepts_single: bool = False
    count: Formula | None = None
    #: Texts that may stand in the value's place.
    words: tuple[str, ...] = ()
    #: For an axis or axes, the rank that they count in. Rules and kernels see none that is negative.
    rank: Formula | None = None
    #: For a scalar, the dtype that it is converted to.
    dtype: Formula | None = None

    @property
    def nullable(self) -> bool:
        return not self.required and self.default is None

    @property
    def is_list(self) -> bool:
        return self.type.startswith("list[") or self.type == "axes"

    @property
    def item_type(self) -> str:
        """The type of the value, or of a list's items. An axis is an int."""
        item = self.type.removeprefix("list[").removesuffix("]").removesuffix(" | None")
        return "int" if item in ("axis", "axes") else item

    @property
    def has_optional_items(self) -> bool:
        return self.type.endswith("| None]")

    @property
    def accepted_types(self) -> tuple[str, ...]:
        """Each type of value that a caller may give, with words in quotes."""
        whole = {"axis": "int", "axes": "list[int]"}.get(self.type, self.type)
        single = (
            ["int" if self.item_type == "pair" else self.item_type] if self.accepts_single else []
        )
        return (*single, whole, *map(repr, self.words))

    @property
    def type_text(self) -> str:
        return " | ".join(self.accepted_types)

    @property
    def conversion_expressions(self) -> list[Expr]:
        """What is read to turn the given value into the one that rules and kernels see."""
        return [formula.expr for formula in (self.count, self.rank, self.dtype) if formula]


class AccuracyKind(StrEnum):
    EXACT = auto()
    #: Rounded once. Zeros may change sign, and subnormals may flush.
    ROUNDED = auto()
    #: Within a bound that comes from the reference's steps.
    DERIVED = auto()
    #: Each of these three has a field in `Accuracy`.
    SUM = auto()
    ULPS = auto()
    PROPERTY = auto()
    #: A result whose layout is the backend's own.
    OPAQUE = auto()


@dataclass(frozen=True)
class Accuracy:
    """How near to the reference an output must be."""

    kind: AccuracyKind
    terms: Formula | None = None
    ulps: Formula | None = None
    #: The function, beside the reference, that judges the output.
    property: str | None = None
    #: Whether NaN and either infinity may stand for one another.
    any_nonfinite: bool = False
    #: The calls in which the output is exact, whatever its kind.
    exact_if: Formula | None = None
    #: Whether 0.0 and -0.0 may stand for one another where the output is exact.
    any_zero_sign: bool = False
    #: The elements that may hold any value. It may read tensors, and no binding evaluates it.
    unspecified_where: Formula | None = None


@dataclass(frozen=True)
class Output:
    name: str
    doc: str
    kind: str  # tensor, nested or bool
    dtype: Formula | None
    pattern: ShapePattern | None
    shape: Expr | None
    loop: Loop | None
    accuracy: Accuracy
    #: The input that the op overwrites with this output.
    in_place: str | None = None

    @property
    def expressions(self) -> list[Expr]:
        """The expressions for the output's shape, its dtype and how many tensors it has."""
        parts = (self.shape, self.dtype and self.dtype.expr, self.loop and self.loop.over.expr)
        return [part for part in parts if part]


@dataclass(frozen=True, slots=True)
class Message:
    """`template` has `{}` for each field and may have `{at}`; `source` has the fields written in."""

    template: str
    fields: tuple[Expr, ...]
    source: str


@dataclass(frozen=True, slots=True)
class Rule:
    id: str
    error: str
    require: Formula
    message: Message
    when: Formula | None = None
    loop: Loop | None = None
    compiled: str | None = None
    doc: str = ""
    derived: bool = True
    #: For the rule that an argument has, or is, one of some dtypes: its name and those dtypes.
    allows: tuple[str, tuple[str, ...]] | None = None

    @property
    def on_values(self) -> bool:
        return self.require.expr.stage == Stage.VALUES

    @property
    def mask(self) -> str | None:
        """The keyword under which kernel and reference learn where the rule holds."""
        return self.id.replace("-", "_") if self.compiled not in (None, "unspecified") else None

    @property
    def expressions(self) -> list[Expr]:
        guards = [self.loop.over if self.loop else None, self.when, self.require]
        return [guard.expr for guard in guards if guard] + list(self.message.fields)


@dataclass(frozen=True, slots=True)
class Convert:
    """Turns an argument into the form that rules and kernels see. `rule` covers an attribute's type."""

    argument: Input | Attr
    rule: str | None = None

    @property
    def doc(self) -> str:
        """What `rule` requires, in words."""
        assert isinstance(self.argument, Attr)
        return f"`{self.argument.name}` is a static `{self.argument.type_text}`."


@dataclass(frozen=True, slots=True)
class Bind:
    """Gives a name its value. One that `refines` repeats a dimension, which may settle an open size."""

    name: str
    value: Expr
    refines: bool = False


Step = Convert | Bind | Rule


def rule_errors(steps: Iterable[Step]) -> dict[str, str]:
    """Return the error class of every rule by its id, in the order of checking."""
    errors = {}
    for step in steps:
        if isinstance(step, Rule):
            errors[step.id] = step.error
        elif isinstance(step, Convert) and isinstance(step.argument, Attr) and step.rule:
            is_dtype = step.argument.item_type == "dtype"
            errors[step.rule] = "DTypeError" if is_dtype else "InvalidArgumentError"
    return errors


@dataclass(frozen=True)
class Effects:
    """An op that reads or changes its family's state. With `eager_only`, it cannot be traced, and
    that text says what to do instead. With `in_graphs`, a graph that can call Python calls it on each run."""

    doc: str
    eager_only: str | None
    in_graphs: bool = False

    def refuses(self, mode: Mode) -> bool:
        """Say whether the op raises when it is run in this mode."""
        return mode.traces and bool(self.eager_only) and not (self.in_graphs and mode.calls_back)


@dataclass(frozen=True)
class ExampleCall:
    """One call in the example of an op with state. Later calls know its result as `name`."""

    op: str
    given: Mapping[str, Any]
    gives: Mapping[str, Any] | None
    name: str
    location: Location


@dataclass(frozen=True)
class ExampleObject:
    """Bytes that an example passes, and the code by which its page makes them."""

    code: str
    value: bytes


@dataclass(frozen=True)
class Example:
    doc: str
    given: Mapping[str, Any]
    gives: Mapping[str, Any] | None
    raises: str | None
    location: Location
    #: In place of one call.
    calls: tuple[ExampleCall, ...] = ()
    objects: Mapping[str, ExampleObject] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    family: str
    path: Path
    version: int
    summary: str
    doc: str
    mirrors: Mapping[str, str]
    departures: tuple[str, ...]
    aliases: tuple[str, ...]
    types: Mapping[str, tuple[str, ...]]
    inputs: tuple[Input, ...]
    attrs: tuple[Attr, ...]
    positional: tuple[Input | Attr, ...]
    keyword_only: tuple[Input | Attr, ...]
    symbols: Mapping[str, Symbol]
    lets: Mapping[str, Formula]
    ranks: Mapping[str, Formula]
    steps: tuple[Step, ...]
    outputs: tuple[Output, ...]
    data_dependent: tuple[str, ...]
    gradient: tuple[str, ...]
    #: How a call with mixed floating dtypes is converted under autocast: promote, lower or first.
    autocast: str
    effects: Effects | None
    queries: Mapping[str, Query]
    kernel_arguments: tuple[Formula, ...]
    kernels: Mapping[str, str]
    kernel_on_host: bool
    #: No framework can trace the kernel, so bindings make it an op of their framework.
    kernel_is_foreign: bool
    #: An existing function that is the reference, as "module:function".
    reference: str | None
    examples: tuple[Example, ...]
    hints: CallHints
    #: By the name of a real model, the conditions that give a call its sizes.
    sizes: Mapping[str, tuple[Formula, ...]]

    @cached_property
    def arguments(self) -> Mapping[str, Input | Attr]:
        return {argument.name: argument for argument in self.positional + self.keyword_only}

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(step for step in self.steps if isinstance(step, Rule))

    @property
    def expressions(self) -> list[Expr]:
        """Those of the rules, the `let` names and the outputs' shapes."""
        return [
            *(expr for rule in self.rules for expr in rule.expressions),
            *(formula.expr for formula in self.lets.values()),
            *(output.shape for output in self.outputs if output.shape),
        ]

    @cached_property
    def step_reads(self) -> tuple[frozenset[str], ...]:
        """The names that each step reads."""

        def expressions(step: Step) -> list[Expr]:
            if isinstance(step, Rule):
                return step.expressions
            if isinstance(step, Bind):
                return [step.value]
            return step.argument.conversion_expressions if isinstance(step.argument, Attr) else []

        return tuple(frozenset(free_names(expressions(step))) for step in self.steps)

    @cached_property
    def rule_errors(self) -> Mapping[str, str]:
        return rule_errors(self.steps)

    @property
    def written_inputs(self) -> tuple[str, ...]:
        """The inputs that the op writes in place."""
        return tuple(output.in_place for output in self.outputs if output.in_place)

    @property
    def result_class(self) -> str | None:
        """The name of the named tuple that an op with several outputs returns."""
        words = (word[:1].upper() + word[1:] for word in self.name.split("_"))
        return f"{''.join(words)}Result" if len(self.outputs) > 1 else None

    @property
    def public_names(self) -> tuple[str, ...]:
        """What a package of bindings exports for the op."""
        return (self.name, self.result_class) if self.result_class else (self.name,)

    def reads_state(self, expr: Expr) -> bool:
        if not self.queries:
            return False
        pending, seen = [expr], set()
        for node in (node for each in pending for node in each.walk()):
            if node.form == Form.QUERY and self.queries[node.value].reads_state:
                return True
            if node.form == Form.NAME and node.value in self.lets and node.value not in seen:
                seen.add(node.value)
                pending.append(self.lets[node.value].expr)
        return False
