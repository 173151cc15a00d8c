"""One call of a binding: converts its arguments, applies its rules and runs its kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType
from typing import Any, ClassVar, ParamSpec, Self, TypeVar

import numpy as np

from opspec import errors
from opspec._base.dtypes import GROUPS, describe
from opspec.runtimes.common import literals
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.common.literals import Array, dtype_name
from opspec.runtimes.common.rule_functions import RuleFunctions

_P = ParamSpec("_P")
_R = TypeVar("_R")
_PLAIN_TYPES = {"int": int, "size": int, "float": float, "bool": bool, "str": str}


def rule_of(argument: str, suffix: str) -> str:
    return f"{argument.partition('[')[0].replace('_', '-').lower()}-{suffix}"


class BaseCall(RuleFunctions):
    """Works on NumPy arrays. A backend overrides what its own tensors need."""

    #: The dtypes of Python's numbers.
    defaults: ClassVar[dict[type, str]] = {
        bool: "bool",
        int: "int64",
        float: "float64",
        complex: "complex128",
    }
    #: The framework's tensors and variables.
    native: ClassVar[tuple[type, ...]] = ()

    #: The kernel takes NumPy inputs as they came.
    on_host = False
    #: A binding of the first release checks a dtype attribute against no more dtypes than it knew.
    _knows_newer_dtypes = False
    #: By name, the inputs that the op is differentiable by.
    _differentiable: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, op: str, name: str | None = None) -> None:
        self.op = op
        self.name = name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        return None

    @staticmethod
    def binding(function: Callable[_P, _R]) -> Callable[_P, _R]:
        """Makes a binding known to the framework."""
        return function

    @staticmethod
    def over_ragged(argument: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
        """Lets a binding take one of the framework's ragged tensors for this argument."""
        return lambda function: function

    @staticmethod
    def in_graphs(kernels: Any) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
        """Lets a graph call a binding with effects on each of its runs, if the framework can."""
        return lambda function: function

    @staticmethod
    def result_class(named_tuple: type[_R]) -> type[_R]:
        """Makes the class of an op's outputs known to the framework."""
        return named_tuple

    @staticmethod
    def untraced() -> AbstractContextManager[Any]:
        """Return a context that steps out of any trace, in which a family of ops is imported."""
        return nullcontext()

    # What a backend overrides.

    def unwrapped(self, value: Any) -> Any:
        """Return the tensor or variable inside a layer library's weight, and anything else as it is."""
        return value

    def from_native(self, name: str, value: Any, variable: bool) -> Any:
        return value

    def from_host(self, name: str, array: Array) -> Any:
        return array

    def stack(self, items: Sequence[Any]) -> Any:
        """A nested list that holds the framework's tensors, as one tensor."""
        return np.asarray(items)

    def shards(self, value: Any) -> Sequence[Any] | None:
        """The parts of one of the framework's partitioned variables."""
        return None

    def constant(self, value: Any) -> Any:
        """One of the framework's tensors as a NumPy array, or None while it is being traced."""
        return np.asarray(value)

    def dtype(self, tensor: Any) -> str:
        return dtype_name(tensor.dtype)

    def shape(self, tensor: Any) -> Any:
        return tensor.shape

    def values(self, tensor: Any) -> Any:
        """A tensor's elements for a rule: a NumPy array, or a Deferred while tracing."""
        return tensor if tensor.dtype.kind in "biuc" else tensor.astype(np.float64)

    def is_tracing(self) -> bool:
        return False

    def defer(
        self, ok: Any, error: type[errors.OpError], rule: str, template: str, fields: Sequence[Any]
    ) -> Any:
        """Applies a rule that cannot raise now. Returns the mask for the kernel, if it needs one."""
        raise self.error(error, rule, template, *fields)

    def run(self, kernel: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        return kernel(*args, **kwargs)

    def data_decides(self, sizes: str) -> None:
        """The op's data decides these sizes of its outputs, which not every framework can trace."""

    def leave_meshes_to_kernel(self, *sharded: str) -> None:
        """The inputs named may be sharded by rows. Only for a backend with a sharded mode."""

    # Arguments.

    def keep_on_host(self) -> None:
        self.on_host = True

    def differentiable_by(self, /, **inputs: Any) -> None:
        """Note the inputs whose derivatives the kernel must keep, for a `run` that can tell."""
        self._differentiable = inputs

    def tensor(
        self, name: str, value: Any, dtypes: Sequence[str], *peers: Any, variable: bool = False
    ) -> Any:
        """An input. Python numbers take the dtype of `peers`, which share the input's type variable."""
        if type(value) is not np.ndarray:
            value = self.unwrapped(value)
            if isinstance(value, self.native):
                return self.from_native(name, value, variable)
            self._refuse_what_converts_badly(name, value)
            try:
                if literals.is_literal(value):
                    value = literals.literal_array(
                        value, self._peer_dtypes(peers), self.defaults, dtypes
                    )
                else:
                    tensors: list[Any] = []
                    value = self._with_items_unwrapped(name, value, tensors)
                    if tensors:
                        return self.from_native(name, self.stack(value), False)
                    value = np.asarray(value)
            except OverflowError:
                raise self.error(
                    errors.OutOfRangeError,
                    rule_of(name, "fits"),
                    "{} holds an integer that fits none of its dtypes",
                    name,
                ) from None
            except errors.OpError:
                raise
            except (ValueError, TypeError):
                raise self.error(
                    errors.ShapeError,
                    rule_of(name, "array"),
                    "{} is not a tensor: its rows differ in length or kind",
                    name,
                ) from None
        if not value.dtype.isnative:
            value = value.astype(value.dtype.newbyteorder("="))
        return self.from_host(name, value)

    def _with_items_unwrapped(self, name: str, value: Any, found: list[Any], depth: int = 0) -> Any:
        """Return nested lists without wrappers, and add the framework's tensors in them to `found`."""
        if isinstance(value, list | tuple) and depth < literals.DEEPEST:
            return [self._with_items_unwrapped(name, item, found, depth + 1) for item in value]
        if value is not None:
            self._refuse_what_converts_badly(name, value)
        if isinstance(value := self.unwrapped(value), self.native):
            found.append(value)
        return value

    def _refuse_what_converts_badly(self, name: str, value: Any) -> None:
        """Refuse what `np.asarray` would strip of its meaning, or turn into an array of objects."""
        if value is None:
            message = (
                "{} is None; pass a tensor, or the empty list [] where the op takes that for none"
            )
            raise self.error(errors.DTypeError, rule_of(name, "dtype"), message, name)
        if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
            message = "{0} is a masked array, whose mask would be ignored; pass {0}.filled(value) or {0}.compressed()"
            raise self.error(errors.InvalidArgumentError, rule_of(name, "array"), message, name)

    def _peer_dtypes(self, peers: Sequence[Any]) -> list[str]:
        typed, implied = [], []
        for peer in peers:
            while isinstance(peer, list | tuple) and peer and not literals.is_literal(peer):
                peer = peer[0]
            peer = self.unwrapped(peer)
            if isinstance(peer, (np.ndarray, np.generic, *self.native)):
                typed.append(self.dtype(peer))
            else:
                implied += [
                    self.defaults[t] for t in (complex, float) if t in literals.leaf_types(peer)
                ]
        return typed + implied

    def tensors(
        self,
        name: str,
        value: Any,
        dtypes: Sequence[str],
        *peers: Any,
        variable: bool = False,
        or_single: bool = False,
    ) -> Any:
        """A list input, as a tuple. With `or_single`, a list of nothing but numbers is one tensor."""
        # Where one tensor will do, a sharded variable is one: its value is its parts joined.
        is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes | range)
        items = value if is_list else None if or_single else self.shards(value)
        if or_single and (
            items is None or (isinstance(value, list) and value and literals.is_literal(value))
        ):
            try:
                return (self.tensor(name, value, dtypes, *peers, variable=variable),)
            except errors.ShapeError as error:
                hint = "; to pass several tensors, make each an array" * isinstance(value, list)
                raise errors.ShapeError(error.op, error.rule, error.message + hint) from None
        if items is None:
            message = "{} must be a list of tensors, not {}"
            raise self.error(
                errors.InvalidArgumentError,
                rule_of(name, "list"),
                message,
                name,
                type(value).__name__,
            )
        typed = [item for item in items if hasattr(item, "dtype")][:1] or [items]
        return tuple(
            self.tensor(f"{name}[{i}]", item, dtypes, *peers, *typed, variable=variable)
            for i, item in enumerate(items)
        )

    def nested(self, name: str, value: Any) -> Any:
        """Nested tuples of tensors. A subclass of tuple is kept as it is, with whatever it carries."""
        if type(value) in (list, tuple) and (not value or not literals.is_literal(value)):
            return tuple(self.nested(name, item) for item in value)
        return (
            value
            if isinstance(value, tuple)
            else self.tensor(name, value, tuple(self.defaults.values()))
        )

    def dtype_attr(self, name: str, value: Any, type_: str) -> Any:
        """Return an attribute that is any dtype of the table, or a list of them."""
        self._knows_newer_dtypes = True
        return self.attr(name, value, type_)

    def attr(self, name: str, value: Any, type_: str) -> Any:
        if type(value) is _PLAIN_TYPES.get(type_):
            return value
        given = value
        try:
            value = self._untensored(value)
            if type_ == "object":
                return value
            if not type_.startswith("list["):
                return self._scalar_attr(name, value, type_)
            if isinstance(value, list | tuple | range) or np.ndim(value) == 1:
                return tuple(
                    self._scalar_attr(name, self._untensored(item), type_[5:-1]) for item in value
                )
        except errors.OpError:
            raise
        except (TypeError, OverflowError):
            pass
        error = errors.DTypeError if "dtype" in type_ else errors.InvalidArgumentError
        traced = isinstance(given, self.native) and self.constant(given) is None
        found = "a traced tensor; attributes must be static" if traced else repr(given)[:80]
        raise self.error(
            error, rule_of(name, "type"), "{} must be of type {}, not {}", name, type_, found
        )

    def _untensored(self, value: Any) -> Any:
        value = self.unwrapped(value)
        if isinstance(value, self.native) and (value := self.constant(value)) is None:
            raise TypeError
        return value

    def _scalar_attr(self, name: str, value: Any, type_: str) -> Any:
        plain = literals.plain_attr(value, type_)
        if type_ == "dtype" and not self._knows_newer_dtypes:
            self.check_dtype(name, plain, GROUPS["any"])
        return self.narrow(plain) if type_ == "dtype" else plain

    # Rules.

    def error(
        self, error: type[errors.OpError], rule: str, template: str, *fields: Any, at: str = ""
    ) -> errors.OpError:
        return error(self.op, rule, template.format(*fields, at=at))

    def check_dtype(self, name: str, value: Any, allowed: tuple[str, ...]) -> None:
        """Raise unless an input has, or an attribute is, one of these dtypes. A list is checked by item."""
        if type(value) is tuple:
            for number, item in enumerate(value):
                self.check_dtype(f"{name}[{number}]", item, allowed)
        elif value is not None:
            is_attr = isinstance(value, str)
            found = value if is_attr else self.dtype(value)
            if found not in allowed and found not in map(self.narrow, allowed):
                suffix, has = ("choice", "is") if is_attr else ("dtype", "has dtype")
                message = f"{name} {has} {{}}, but must be {describe(allowed)}"
                raise self.error(errors.DTypeError, rule_of(name, suffix), message, found)

    def holds(self, ok: Any) -> bool:
        """Whether a condition is known to hold everywhere."""
        if ok is True:
            return True
        if isinstance(ok, np.ndarray):
            return np.count_nonzero(ok) == ok.size
        return not isinstance(ok, Deferred) and bool(ok)

    def enforce(
        self, ok: Any, error: type[errors.OpError], rule: str, template: str, *fields: Any
    ) -> Any:
        """Raises for the first place where `ok` is false, or hands the rule to traced code."""
        if ok is not False and (isinstance(ok, Deferred) or self.is_tracing()):
            return self.defer(ok, error, rule, template, fields)
        place = np.unravel_index(np.argmin(ok), np.shape(ok))
        at = f"[{', '.join(map(str, place))}]" if place else ""
        raise self.error(
            error,
            rule,
            template,
            *(_element(field, np.shape(ok), place) for field in fields),
            at=at,
        )

    def enforce_shape(
        self, ok: Any, error: type[errors.OpError], rule: str, template: str, *fields: Any
    ) -> None:
        """As `enforce`, for a rule on dimensions that may be open."""
        self.enforce(ok, error, rule, template, *fields)

    def known(self, value: Any, names: str) -> Any:
        """`value`, which decides a rank or a loop and so cannot be left open."""
        if any(isinstance(item, Deferred) for item in self.leaves(value)):
            raise self.error(
                errors.ShapeError,
                "known-shape",
                "{} must be known while tracing; set that dimension",
                names,
            )
        return value

    def lost_gradient(self, name: str) -> errors.OpError:
        message = (
            "the spec has a gradient by {0}, but the kernel's result is detached from it; compute the "
            "result with differentiable ops, give the kernel a backward pass, or take {0} out of `gradient`"
        )
        return self.error(errors.FailedPreconditionError, "keeps-gradient", message, name)

    def refuse_tracing(self, instead: str) -> None:
        if self.is_tracing():
            message = "this op has effects that traced code would have only once, while tracing; {}"
            raise self.error(errors.FailedPreconditionError, "not-traced", message, instead)


def _element(field: Any, shape: tuple[int, ...], place: tuple[Any, ...]) -> Any:
    if not isinstance(field, np.ndarray | np.generic):
        return field
    try:
        return np.broadcast_to(field, shape)[place].item()
    except ValueError:
        return field.tolist()
