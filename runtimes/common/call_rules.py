"""The part of `Call` that raises for a broken rule, or defers a rule that cannot be decided yet."""

from __future__ import annotations

import numpy as np

from opspec import errors
from opspec._base.dtypes import describe
from opspec.runtimes.common.aliases import RuleValue, Tensor
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.common.rule_functions import RuleFunctions


def rule_of(argument: str, suffix: str) -> str:
    """Return the id of a rule on an argument, such as "row-splits-dtype"."""
    return f"{argument.partition('[')[0].replace('_', '-').lower()}-{suffix}"


class RuleChecks(RuleFunctions):
    def check_dtype(self, name: str, value: Tensor, allowed: tuple[str, ...]) -> None:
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

    def holds(self, ok: RuleValue) -> bool:
        """Whether a condition is known to hold everywhere."""
        if ok is True:
            return True
        if isinstance(ok, np.ndarray):
            return np.count_nonzero(ok) == ok.size
        return not isinstance(ok, Deferred) and bool(ok)

    def enforce(
        self,
        ok: RuleValue,
        error: type[errors.OpError],
        rule: str,
        template: str,
        *fields: RuleValue,
    ) -> Tensor:
        """Raises for the first place where `ok` is false, or hands the rule to traced code."""
        if ok is not False and (isinstance(ok, Deferred) or self.is_tracing()):
            if self._query_paths:
                self._query_paths.assume(ok)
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
        self,
        ok: RuleValue,
        error: type[errors.OpError],
        rule: str,
        template: str,
        *fields: RuleValue,
    ) -> None:
        """As `enforce`, for a rule on dimensions that may be open."""
        self.enforce(ok, error, rule, template, *fields)

    def known(self, value: RuleValue, names: str) -> RuleValue:
        """`value`, which decides a rank or a loop and so cannot be left open."""
        if any(isinstance(item, Deferred) for item in self.leaves(value)):
            self._refuse_open(names)
        return value

    def refuse_tracing(self, instead: str) -> None:
        if self.is_tracing():
            message = "this op has effects that traced code would have only once, while tracing; {}"
            raise self.error(errors.FailedPreconditionError, "not-traced", message, instead)


def _element(field: object, shape: tuple[int, ...], place: tuple[np.intp, ...]) -> object:
    """Return what a message shows of a field, for a rule that is broken at `place`."""
    if not isinstance(field, np.ndarray | np.generic):
        return field
    try:
        return np.broadcast_to(field, shape)[place].item()
    except ValueError:
        return field.tolist()
