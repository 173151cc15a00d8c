"""The part of `Call` that converts a binding's arguments to tensors and plain Python values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opspec import errors
from opspec.runtimes.common import literals
from opspec.runtimes.common.aliases import RuleValue, Tensor
from opspec.runtimes.common.call_rules import RuleChecks, rule_of

_PLAIN_TYPES = {"int": int, "size": int, "float": float, "bool": bool, "str": str}


class ArgumentConversion(RuleChecks):
    def tensor(
        self,
        name: str,
        value: Tensor,
        dtypes: Sequence[str],
        *peers: object,
        variable: bool = False,
    ) -> Tensor:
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
                    tensors: list[Tensor] = []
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

    def set_int_aside(self, value: Tensor) -> tuple[Tensor, RuleValue]:
        """For an input with `takes_int`, return what rules see, and the int if it is one."""
        return (0, value) if self.is_int(value) else (value, None)

    def _with_items_unwrapped(
        self, name: str, value: object, found: list[Tensor], depth: int = 0
    ) -> Tensor:
        """Return nested lists without wrappers, and add the framework's tensors in them to `found`."""
        if isinstance(value, list | tuple) and depth < literals.DEEPEST:
            return [self._with_items_unwrapped(name, item, found, depth + 1) for item in value]
        if value is not None:
            self._refuse_what_converts_badly(name, value)
        if isinstance(value := self.unwrapped(value), self.native):
            found.append(value)
        return value

    def _refuse_what_converts_badly(self, name: str, value: object) -> None:
        """Refuse what `np.asarray` would strip of its meaning, or turn into an array of objects."""
        if value is None:
            message = (
                "{} is None; pass a tensor, or the empty list [] where the op takes that for none"
            )
            raise self.error(errors.DTypeError, rule_of(name, "dtype"), message, name)
        if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
            message = "{0} is a masked array, whose mask would be ignored; pass {0}.filled(value) or {0}.compressed()"
            raise self.error(errors.InvalidArgumentError, rule_of(name, "array"), message, name)

    def _peer_dtypes(self, peers: Sequence[object]) -> list[str]:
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
        value: Tensor,
        dtypes: Sequence[str],
        *peers: object,
        variable: bool = False,
        or_single: bool = False,
    ) -> Tensor:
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
                if not isinstance(value, list):
                    raise
                hint = "; to pass several tensors, make each an array"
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

    def nested(self, name: str, value: Tensor) -> Tensor:
        """Nested tuples of tensors. A subclass of tuple is kept as it is, with whatever it carries."""
        if type(value) in (list, tuple) and (not value or not literals.is_literal(value)):
            return tuple(self.nested(name, item) for item in value)
        return (
            value
            if isinstance(value, tuple)
            else self.tensor(name, value, tuple(self.defaults.values()))
        )

    def attr(self, name: str, value: RuleValue, type_: str) -> RuleValue:
        if type(value) is _PLAIN_TYPES.get(type_):
            return value
        given = value
        try:
            value = self._static_value(value)
            if type_ == "object":
                return value
            return self._plain(value, type_)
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

    def _static_value(self, value: object) -> object:
        """Return a tensor's value on the host. Raise TypeError for one that is traced."""
        value = self.unwrapped(value)
        if isinstance(value, self.native) and (value := self.constant(value)) is None:
            raise TypeError
        return value

    def _plain(self, value: RuleValue, type_: str) -> RuleValue:
        """Return a static value as plain Python of this type or union. Raise TypeError for any other."""
        single, item, words = literals.split_type(type_)
        if isinstance(value, str) and value in words:
            return value
        is_listed = isinstance(value, list | tuple | range) or getattr(value, "ndim", None) in (
            1,
            2,
        )
        if is_listed and (item or (single == "pair" and len(value) == 2)):
            # Where one int may stand for all the pairs, one may stand for each.
            inner = "int | list[int]" if single and item == "pair" else item or "int"
            items = tuple(
                None
                if each is None and "None" in inner
                else self._plain(self._static_value(each), inner)
                for each in value
            )
            if item == "pair" and any(type(each) is tuple and len(each) != 2 for each in items):
                raise TypeError
            return items
        plain = literals.plain_attr(value, single)
        return self.narrow(str(plain)) if single == "dtype" else plain

    def repeated(self, value: RuleValue, count: int, *words: str) -> RuleValue:
        """Return a list or a word as it is, and one item as a list of `count`."""
        is_word = isinstance(value, str) and value in words
        return value if is_word or type(value) is tuple else (value,) * count

    def pairs(self, value: RuleValue, count: int) -> RuleValue:
        """Do as `repeated`, and make each number a pair."""
        if isinstance(value, str):
            return value
        return tuple(n if type(n) is tuple else (n, n) for n in self.repeated(value, count))

    def axis(self, axis: int, rank: int) -> RuleValue:
        """Return an axis as counted from the start. One that is out of range stays, for its rule to show."""
        return axis + rank if -rank <= axis < 0 else axis

    def axes(self, axes: RuleValue, rank: int) -> RuleValue:
        if axes is None:
            return tuple(range(rank))
        return tuple(self.axis(axis, rank) for axis in self.repeated(axes, 1))

    def scalar(self, number: float, dtype: str) -> RuleValue:
        """Return the Python number that `dtype` holds for this one, or the number if it holds none."""
        if not self.holds_number(number, dtype):
            return number
        if dtype == "bool" or "int" in dtype:
            return bool(number) if dtype == "bool" else int(number)
        with np.errstate(over="ignore"):
            return complex(np.asarray(float(number)).astype(dtype)).real
