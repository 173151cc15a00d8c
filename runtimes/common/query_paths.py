"""Answers a query whose arguments hold open sizes, by symbolic execution.

A query is a user's plain Python. It gets a stand-in for each open size, whose arithmetic builds a
*term*. A comparison of terms must give True or False, so the query is run once for each way in which
its comparisons can come out. Each run is a *path*. The paths form a binary tree, whose results are
joined with `choose` into Deferred values. Rules on those are deferred like any other.

A path on which the query raises is left out, since a query may raise only on what an earlier rule
has refused. So is a path that an earlier rule on a query's answer has ruled out.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

from opspec.runtimes.common.aliases import RuleValue
from opspec.runtimes.common.deferred import Deferred

_MOST_PATHS, _MOST_DECISIONS = 1024, 100
#: Stands for an open size in a text. It ends up in messages.
_OPEN = "\N{HORIZONTAL ELLIPSIS}"
_DIVISIONS = (operator.floordiv, operator.mod, operator.truediv)


class NeedsNumber(BaseException):
    """The answer cannot be left open. It is no `Exception`, which the query might catch."""


class Chooser(Protocol):
    def __call__(
        self, test: RuleValue, then: Callable[[], RuleValue], otherwise: Callable[[], RuleValue]
    ) -> RuleValue: ...


@dataclass(frozen=True)
class _Term:
    """An operator on terms and numbers; without one, the Deferred value whose `id` is the operand."""

    function: Callable[..., RuleValue] | None
    operands: tuple[Hashable, ...]


@dataclass
class _Path:
    #: How the first comparisons are to come out. Later ones come out true.
    script: tuple[bool, ...]
    decisions: dict[_Term, bool] = field(default_factory=dict)
    #: The terms that equal a number on this path.
    numbers: dict[_Term, RuleValue] = field(default_factory=dict)
    result: RuleValue = None
    needs_number: bool = False
    made_text: bool = False

    def resolved(self, value: RuleValue) -> RuleValue:
        return self.numbers.get(value, value) if isinstance(value, _Term) else value


def _arithmetic(function: Callable[..., RuleValue], reflected: bool = False) -> Any:
    def method(self: _Size, other: object) -> RuleValue:
        if not isinstance(other, int | float):
            return function(other, int(self)) if reflected else function(int(self), other)
        operands = [self._path.resolved(_plain(each)) for each in (self, other)]
        if reflected:
            operands.reverse()
        if not any(isinstance(each, _Term) for each in operands):
            return function(*operands)
        return _Size(self._paths, self._path, _Term(function, tuple(operands)))

    return method


def _comparison(function: Callable[..., RuleValue], swapped: bool, truth: bool) -> Any:
    def method(self: _Size, other: RuleValue) -> RuleValue:
        if not isinstance(other, int | float):
            if not hasattr(other, "__index__"):
                return NotImplemented
            other = operator.index(other)
        sides = (_plain(other), self._term) if swapped else (self._term, _plain(other))
        return self._paths.decide(self._path, function, *sides) == truth

    return method


class _Size:
    """What a query gets for an open size, on one path."""

    def __init__(self, paths: QueryPaths, path: _Path, term: _Term) -> None:
        self._paths, self._path, self._term = paths, path, term

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Have `isinstance(size, int)` hold, as it does when the size is known."""
        return int

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __floordiv__, __truediv__ = _arithmetic(operator.floordiv), _arithmetic(operator.truediv)
    __rfloordiv__ = _arithmetic(operator.floordiv, True)
    __rtruediv__ = _arithmetic(operator.truediv, True)
    __eq__, __ne__ = _comparison(operator.eq, False, True), _comparison(operator.eq, False, False)
    __lt__, __ge__ = _comparison(operator.lt, False, True), _comparison(operator.lt, False, False)
    __gt__, __le__ = _comparison(operator.lt, True, True), _comparison(operator.lt, True, False)

    def __neg__(self) -> RuleValue:
        return 0 - self

    def __abs__(self) -> RuleValue:
        return -self if self < 0 else self

    def __divmod__(self, other: RuleValue) -> RuleValue:
        return self // other, self % other

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        number = self._path.resolved(self._term)
        if not isinstance(number, int):
            self._path.needs_number = True  # NumPy may swallow the exception.
            raise NeedsNumber
        return number

    def __hash__(self) -> int:
        return hash(int(self))

    def __format__(self, spec: str) -> str:
        self._path.made_text = True
        return _OPEN

    def __repr__(self) -> str:
        return format(self)


def _plain(value: RuleValue) -> RuleValue:
    """Return a query's value with terms for its stand-ins, and tuples for its lists."""
    if type(value) is _Size:
        return value._term
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


class _OpenText(Deferred):
    """A text that depends on open sizes. A rule can compare it with another, and a message show it."""

    dtype = "str"

    def __init__(
        self, owner: QueryPaths, paths: list[_Path], refuse: Callable[[], NoReturn]
    ) -> None:
        self._owner, self._paths, self._refuse = owner, paths, refuse

    @property
    def tensor(self) -> NoReturn:
        self._refuse()

    def apply(self, function: str, *operands: RuleValue) -> RuleValue:
        other, texts = operands[1], [path.result for path in self._paths]
        if type(other) is not str or (other and any(_OPEN in text for text in texts)):
            self._refuse()
        answers = [(text == other) == (function == "equal") for text in texts]
        return self._owner.joined(self._paths, answers, self._refuse)

    def __repr__(self) -> str:
        return " or ".join(dict.fromkeys(path.result for path in self._paths if path.result))


class QueryPaths:
    """The queries of one call. They share their terms, and what the rules have said of them."""

    def __init__(self, choose: Chooser) -> None:
        self._choose = choose
        self._values: dict[_Term, RuleValue] = {}
        #: By its `id`, each open condition that a query gave, and the paths on which it is false.
        self._conditions: dict[int, tuple[Deferred, list[_Path]]] = {}
        self._ruled_out: list[_Path] = []

    def assume(self, ok: RuleValue) -> None:
        """Note that a rule requires `ok`."""
        if id(ok) in self._conditions:
            self._ruled_out += self._conditions[id(ok)][1]

    def answer(
        self,
        query: Callable[..., RuleValue],
        arguments: tuple[RuleValue, ...],
        refuse: Callable[[], NoReturn],
    ) -> RuleValue:
        """Return the query's result. `refuse` raises the error for one that cannot be left open."""
        try:
            paths = self._explore(query, arguments)
        except NeedsNumber:
            refuse()
        results = [path.result for path in paths]
        is_text = all(type(result) is str for result in results)
        # A text that the query made of an open size and kept to itself may have steered it.
        if any(p.made_text and not (is_text and _OPEN in p.result) for p in paths):
            refuse()
        if is_text and (len(set(results)) > 1 or paths[0].made_text):
            return _OpenText(self, paths, refuse)
        return self.joined(paths, results, refuse)

    def _explore(
        self, query: Callable[..., RuleValue], arguments: tuple[RuleValue, ...]
    ) -> list[_Path]:
        scripts: list[tuple[bool, ...]] = [()]
        paths, errors = list[_Path](), list[Exception]()
        while scripts:
            if len(paths) + len(errors) == _MOST_PATHS:
                raise NeedsNumber
            path = _Path(scripts.pop())
            try:
                path.result = _plain(query(*self._stand_ins(path, arguments)))
                paths.append(path)
            except (TypeError, AttributeError) as error:  # Something that only an int can do.
                raise NeedsNumber from error
            except Exception as error:
                errors.append(error)
            if path.needs_number:
                raise NeedsNumber
            taken = tuple(path.decisions.values())
            scripts += [(*taken[:n], False) for n in range(len(path.script), len(taken))]
        if not paths:
            raise errors[0]
        refused = [path.decisions.items() for path in self._ruled_out]
        return [p for p in paths if not any(r <= p.decisions.items() for r in refused)] or paths

    def _stand_ins(self, path: _Path, value: RuleValue) -> RuleValue:
        if type(value) is tuple:
            return tuple(self._stand_ins(path, item) for item in value)
        if not isinstance(value, Deferred):
            return value
        if value.dtype == "str":
            raise NeedsNumber
        self._values[term := _Term(None, (id(value),))] = value
        return self._branch(path, term) if value.dtype == "bool" else _Size(self, path, term)

    def decide(
        self, path: _Path, function: Callable[..., RuleValue], left: RuleValue, right: RuleValue
    ) -> bool:
        """Say how `left == right` or `left < right` comes out on a path."""
        left, right = path.resolved(left), path.resolved(right)
        if left == right:
            return function is operator.eq
        if function is operator.eq:
            left, right = sorted((left, right), key=repr)
        truth = self._branch(path, _Term(function, (left, right)))
        term, number = (left, right) if isinstance(left, _Term) else (right, left)
        if isinstance(term, _Term) and type(number) is int:
            if function is operator.eq:
                is_equal = truth
            else:  # The framework may know a bound, as JAX does that a size is at least 1.
                is_equal = not truth and self._value(_Term(function, (right, left))) is False
            if is_equal:
                path.numbers[term] = number
        return truth

    def _branch(self, path: _Path, test: _Term) -> bool:
        if not isinstance(known := self._value(test), Deferred):
            return bool(known)
        depth = len(path.decisions)
        if depth == _MOST_DECISIONS:  # A loop that only the size would end.
            raise NeedsNumber
        return path.decisions.setdefault(test, depth >= len(path.script) or path.script[depth])

    def _value(self, term: RuleValue) -> RuleValue:
        if not isinstance(term, _Term):
            return term
        if term not in self._values:
            assert term.function
            left, right = map(self._value, term.operands)
            if term.function in _DIVISIONS and isinstance(divisor := right, Deferred):
                # A graph computes every path, also those on which the query would not divide.
                right = self._choose(divisor == 0, lambda: 1, lambda: divisor)
            self._values[term] = term.function(left, right)
        return self._values[term]

    def joined(
        self, paths: list[_Path], results: list[RuleValue], refuse: Callable[[], NoReturn]
    ) -> RuleValue:
        """Return the one value that is each path's result where that path is taken."""
        if all(isinstance(result, tuple) for result in results):
            if len(set(map(len, results))) > 1:
                refuse()
            columns = zip(*results, strict=True)
            return tuple(self.joined(paths, list(column), refuse) for column in columns)
        try:
            value = self._chosen(list(zip(paths, results, strict=True)), 0)
        except NeedsNumber:
            refuse()
        if isinstance(value, Deferred) and all(type(result) is bool for result in results):
            broken = [path for path, result in zip(paths, results, strict=True) if not result]
            self._conditions[id(value)] = value, broken
        return value

    def _chosen(self, ends: list[tuple[_Path, RuleValue]], depth: int) -> RuleValue:
        """Join the results of paths that agree in their first `depth` decisions."""
        for candidate in (ends[0][0].resolved(ends[0][1]), ends[0][1], ends[-1][1]):
            if all(path.resolved(candidate) == path.resolved(result) for path, result in ends):
                return self._value(candidate)
        if not all(isinstance(r, _Term | float) or hasattr(r, "__index__") for _, r in ends):
            raise NeedsNumber
        test = list(ends[0][0].decisions)[depth]
        sides = [[end for end in ends if end[0].decisions[test] == way] for way in (True, False)]
        then, *otherwise = (self._chosen(side, depth + 1) for side in sides if side)
        if not otherwise:
            return then
        return self._choose(self._value(test), lambda: then, lambda: otherwise[0])
