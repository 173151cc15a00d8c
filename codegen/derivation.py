"""Derives the rules that need no writing, and puts every step of an op in the order of checking:
dtypes, attributes, shapes, then the written rules."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from opspec.codegen import dtypes, parser
from opspec.codegen.expressions import Expr
from opspec.codegen.model import (
    Attr,
    Bind,
    Convert,
    Dimension,
    Formula,
    Input,
    Loop,
    Message,
    Rule,
    Step,
)
from opspec.codegen.parser import Scope


class Underivable(Exception):
    """The declarations do not decide every name. `name` is the argument or name at fault."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


def rule_id(*words: str) -> str:
    return "-".join(words).replace("_", "-").lower()


def _grouped(source: str) -> str:
    return source if re.fullmatch(r"-?[\w.]+(\(\w+\))?", source) else f"({source})"


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _total(terms: list[str]) -> str:
    """A sum of lengths, with its numbers added up."""
    number = sum(int(term) for term in terms if term.isdigit())
    named = [term for term in terms if not term.isdigit()]
    return " + ".join([*named, str(number)] if number or not named else named)


def _from_end(terms: list[str], rank: str) -> str:
    total = _total(terms)
    if total.isdigit():
        return f"-{total}" if total != "0" else ""
    return f"{rank} - {_grouped(total)}"


@dataclass
class _Match:
    """How one branch of a pattern lies on a tensor: the rank that it needs and each item's place."""

    rank: str
    needs: str
    places: list[tuple[Dimension, str]]


class Derivation:
    def __init__(
        self, scope: Scope, lets: Mapping[str, Formula], ranks: Mapping[str, Formula]
    ) -> None:
        # Steps are guarded as a whole, so inside them nothing is None.
        self._scope = replace(scope, present=frozenset(scope.symbols))
        self._lets = lets
        self._ranks = ranks
        self._bound: set[str] = set()
        self._index = next(
            n for n in ("i" + "_" * k for k in itertools.count()) if n not in scope.symbols
        )
        self.steps: list[Step] = []

    def _formula(self, source: str, loop: Loop | None = None) -> Formula:
        def complain(_start: int, _end: int, message: str) -> None:
            raise Underivable("", f"cannot derive {source!r}: {message}")

        scope = self._scope.with_variable(loop.variable, loop.over.expr) if loop else self._scope
        return Formula(source, parser.parse(source, scope, complain))

    def _missing(self, exprs: Iterable[Expr]) -> list[str]:
        """The names that are needed but have no value yet, looking through lets."""
        names = [
            n
            for expr in exprs
            for n in expr.names()
            if n in self._scope.symbols and n not in self._bound
        ]
        return [
            m
            for n in names
            for m in (self._missing([self._lets[n].expr]) if n in self._lets else [n])
        ]

    def provide(self, exprs: Iterable[Expr], user: str) -> None:
        """Binds the lets that `exprs` use. Each is computed just before its first use."""
        for name in (name for expr in exprs for name in expr.names()):
            if name in self._bound or name not in self._scope.symbols:
                continue
            if name not in self._lets:
                role = self._scope.symbols[name].role
                raise Underivable(
                    user,
                    f"{user!r} is checked before the {role} {name!r} is known; state this under 'errors'",
                )
            self._bind(name, self._lets[name].expr, user)

    def _bind(self, name: str, value: Expr, user: str) -> None:
        self.provide([value], user)
        self.steps.append(Bind(name, value, refines=name in self._bound))
        self._bound.add(name)

    def add(self, rule: Rule, user: str) -> None:
        self.provide(rule.expressions, user)
        self.steps.append(rule)

    def _rule(
        self, owner: str, suffix: str, error: str, require: str, message: str,
        when: Iterable[str] = (), loop: Loop | None = None,
    ) -> None:  # fmt: skip
        fields = []

        def substitute(found: re.Match[str]) -> str:
            if found[1] is None:
                return found[0]
            fields.append(self._formula(found[1], loop).expr)
            return "{}"

        template = re.sub(r"\{\{|\}\}|\{([^{}]+)\}", substitute, message)
        guards = list(when)
        guard = " and ".join(map(_grouped, guards)) if len(guards) > 1 else "".join(guards)
        rule = Rule(
            id=rule_id(owner, suffix),
            error=error,
            require=self._formula(require, loop),
            message=Message(template, tuple(fields), message),
            when=self._formula(guard, loop) if guard else None,
            loop=loop,
        )
        self.add(rule, owner)

    def _items(
        self, name: str, is_list: bool, optional: bool
    ) -> tuple[str, str, list[str], Loop | None]:
        """How a rule speaks of each item of an argument: in code, in a message, its guard, its loop."""
        if not is_list:
            return name, name, [f"{name} is not None"] if optional else [], None
        count = f"len({name}) if {name} is not None else 0" if optional else f"len({name})"
        loop = Loop(self._index, self._formula(f"range({count})"))
        return f"{name}[{self._index}]", f"{name}[{{{self._index}}}]", [], loop

    def _from_first(self, tensor: Input, source: str) -> Expr:
        """`source` read off the input's first tensor, or None where it has none."""
        guards = [f"{tensor.name} is not None"] if tensor.optional else []
        if tensor.is_list:
            source = source.replace(f"{tensor.name}[{self._index}]", f"{tensor.name}[0]")
            guards += [f"len({tensor.name}) > 0"] if tensor.min_count == 0 else []
        return self._formula(
            f"({source}) if {' and '.join(guards)} else None" if guards else source
        ).expr

    def check_dtypes(self, inputs: list[Input]) -> None:
        binders: dict[str, str] = {}
        for tensor in inputs:
            name, variable = tensor.name, tensor.type_variable
            self.steps.append(Convert(tensor))
            self._bound.add(name)
            if tensor.kind == "nested":
                continue
            if tensor.is_list and tensor.min_count:
                message = (
                    f"{name} has {{len({name})}} tensors, but needs at least {tensor.min_count}"
                )
                guard = self._items(name, False, tensor.optional)[2]
                self._rule(
                    name,
                    "min-count",
                    "InvalidArgumentError",
                    f"len({name}) >= {tensor.min_count}",
                    message,
                    guard,
                )
            item, shown, when, loop = self._items(name, tensor.is_list, tensor.optional)
            has = f"{shown} has dtype {{dtype({item})}}, but"
            first = variable not in binders
            if first or self._scope.symbols[variable or name].type.optional:
                require = f"dtype({item}) in [{', '.join(tensor.dtypes)}]"
                self._rule(
                    name,
                    "dtype",
                    "DTypeError",
                    require,
                    f"{has} must be {dtypes.describe(tensor.dtypes)}",
                    when,
                    loop,
                )
            if variable is None:
                continue
            if first:
                binders[variable] = f"{name}[0]" if tensor.is_list else name
                self._bind(variable, self._from_first(tensor, f"dtype({item})"), name)
            elif self._scope.symbols[variable].type.optional:
                when = [*when, f"{variable} is not None"]
            if (tensor.is_list or not first) and len(tensor.dtypes) > 1:
                message = f"{has} {binders[variable]} has {{{variable}}}"
                self._rule(
                    name,
                    "same-dtype",
                    "DTypeError",
                    f"dtype({item}) == {variable}",
                    message,
                    when,
                    loop,
                )
            elif not first and not self._scope.symbols[variable].type.optional:
                self._rule(
                    name,
                    "dtype",
                    "DTypeError",
                    f"dtype({item}) == {variable}",
                    f"{has} must be {{{variable}}}",
                    when,
                    loop,
                )

    def check_attrs(self, attrs: list[Attr], written: Mapping[str, Rule]) -> None:
        for attr in attrs:
            self.steps.append(
                Convert(attr, None if attr.type == "object" else rule_id(attr.name, "type"))
            )
            self._bound.add(attr.name)
        for attr in attrs:
            item, shown, when, loop = self._items(attr.name, attr.is_list, attr.nullable)
            when += [attr.when.source] if attr.when else []
            has = f"{shown} is {{{item}}}, but must be"
            if attr.choices and attr.choices != dtypes.ALL:
                is_dtype = attr.item_type == "dtype"
                words = tuple(map(str if is_dtype else repr, attr.choices))
                has_choice = (
                    f"{shown} is '{{{item}}}', but must be" if attr.item_type == "str" else has
                )
                message = f"{has_choice} {_literal(dtypes.describe(words))}"
                error = "DTypeError" if is_dtype else "InvalidArgumentError"
                self._rule(
                    attr.name,
                    "choice",
                    error,
                    f"{item} in [{', '.join(words)}]",
                    message,
                    when,
                    loop,
                )
            low, high = (_grouped(bound.source) if bound else "" for bound in (attr.min, attr.max))
            least, most = (b if re.fullmatch(r"-?[\d.]+", b) else f"{{{b}}}" for b in (low, high))
            if low and high:
                require, wanted = f"{low} <= {item} <= {high}", f"in [{least}, {most}]"
            else:
                require, wanted = (
                    (f"{item} >= {low}", f"at least {least}")
                    if low
                    else (f"{item} <= {high}", f"at most {most}")
                )
            if low or high:
                self._rule(
                    attr.name,
                    "range",
                    "InvalidArgumentError",
                    require,
                    f"{has} {wanted}",
                    when,
                    loop,
                )
            if attr.name in written:
                self.add(written[attr.name], attr.name)

    def check_shapes(self, inputs: list[Input]) -> None:
        waiting = [tensor for tensor in inputs if tensor.kind != "nested"]
        for tensor in waiting:
            if tensor.count:
                name, count = tensor.name, _grouped(tensor.count.source)
                message = f"{name} has {{len({name})}} tensors, but must have {{{count}}}"
                guard = self._items(name, False, tensor.optional)[2]
                self._rule(
                    name, "count", "InvalidArgumentError", f"len({name}) == {count}", message, guard
                )
        while waiting:
            problems = [self._obstacle(tensor) for tensor in waiting]
            if all(problems):
                raise Underivable(waiting[0].name, problems[0] or "")
            self._check_shape(waiting.pop(problems.index(None)))

    def _is_new(self, dim: Dimension) -> bool:
        name = dim.name or ""
        return (
            name not in self._bound
            and name in self._scope.symbols
            and self._scope.symbols[name].role == "dimension"
        )

    def _length(self, dim: Dimension) -> str | None:
        if not dim.is_run:
            return "1"
        if not self._is_new(dim):
            return f"len({dim.size.source})"
        rank = self._ranks.get(dim.name or "")
        return _grouped(rank.source) if rank else None

    def _obstacle(self, tensor: Input) -> str | None:
        """Why the input's pattern cannot be matched yet, if it cannot."""
        branches = tensor.shape.branches
        fresh = [{dim.name for dim in dims if self._is_new(dim)} for dims in branches]
        if fresh[0] != fresh[-1]:
            return f"both branches of a conditional shape must name {', '.join(sorted(map(str, fresh[0] ^ fresh[-1])))}"
        for name in map(str, fresh[0]):
            if (
                (tensor.optional or not tensor.min_count)
                and not self._scope.symbols[name].type.optional
                and name not in tensor.each
            ):
                return f"the shape of {tensor.name!r} needs {name!r}, which no other input settles first"
        for dims in branches:
            open_runs = [str(dim) for dim in dims if self._length(dim) is None]
            if len(open_runs) > 1:
                return (
                    f"the shape of {tensor.name!r} is ambiguous: nothing says where {open_runs[0]!r} ends and "
                    f"{open_runs[1]!r} starts; give the length of one under 'ranks'"
                )
            early = [
                self._ranks[str(d.name)].expr
                for d in dims
                if self._is_new(d) and d.name in self._ranks
            ]
            early += [d.size.expr for d in dims if d.is_run and not self._is_new(d)]
            early += [tensor.shape.condition.expr] if tensor.shape.condition else []
            late = [
                name for name in self._missing(d.size.expr for d in dims) if name not in fresh[0]
            ]
            if missing := self._missing(early) + late:
                return f"the shape of {tensor.name!r} needs {missing[0]!r}, which no other input settles first"
        return None

    def _never_negative(self, expr: Expr) -> bool:
        if expr.form == "name" and expr.value in self._lets:
            return self._never_negative(self._lets[expr.value].expr)
        if expr.form == "known" or (expr.form == "binary" and expr.value in "+*"):
            return all(map(self._never_negative, expr.args))
        if expr.form == "name":
            attrs = [
                s.argument
                for s in self.steps
                if isinstance(s, Convert) and isinstance(s.argument, Attr)
            ]
            bounded = (
                a.name == expr.value and a.min and not a.when and self._never_negative(a.min.expr)
                for a in attrs
                if a.min and a.name not in a.min.expr.names() and a.min.expr.form == "literal"
            )
            return self._scope.symbols[expr.value].role == "dimension" or any(bounded)
        return (expr.form == "literal" and expr.value >= 0) or (
            expr.form == "call" and expr.value in ("len", "rank")
        )

    def _match(self, dims: tuple[Dimension, ...], item: str) -> _Match:
        rank, shape = f"rank({item})", f"shape({item})"
        lengths = [self._length(dim) for dim in dims]
        gap = lengths.index(None) if None in lengths else len(dims)
        known = [length or "0" for length in lengths]
        places = []
        for k, dim in enumerate(dims):
            start = _total(known[:k]) if k <= gap else _from_end(known[k:], rank)
            stop = _total(known[: k + 1]) if k < gap else _from_end(known[k + 1 :], rank)
            start, stop = (
                ("" if start == "0" and dim.is_run else start),
                ("" if k == len(dims) - 1 else stop),
            )
            key = f"{start}:{stop}" if dim.is_run else start
            places.append((dim, shape if key == ":" else f"{shape}[{key}]"))
        total = _total(known)
        tests = (
            [f"{rank} {'>=' if gap < len(dims) else '=='} {total}"]
            if total != "0" or gap == len(dims)
            else []
        )
        ranks = [
            self._ranks[str(d.name)] for d in dims if self._is_new(d) and d.name in self._ranks
        ]
        tests += [f"{_grouped(r.source)} >= 0" for r in ranks if not self._never_negative(r.expr)]
        needs = ("at least " if gap < len(dims) else "") + (
            total if total.isdigit() else f"{{{total}}}"
        )
        return _Match(" and ".join(tests), needs, places)

    def _check_shape(self, tensor: Input) -> None:
        name, pattern = tensor.name, tensor.shape
        item, shown, when, loop = self._items(name, tensor.is_list, tensor.optional)
        matches = [self._match(dims, item) for dims in pattern.branches]

        def either(sources: list[str]) -> str:
            if pattern.condition is None or sources[0] == sources[1]:
                return sources[0]
            return f"({sources[0]}) if {_grouped(pattern.condition.source)} else ({sources[1]})"

        has = f"{shown} has shape {{shape({item})}}, but"
        if any(match.rank for match in matches):
            needs = (
                f" needs rank {matches[0].needs}"
                if len({m.needs for m in matches}) == 1
                else " has another rank"
            )
            require = either([match.rank or "True" for match in matches])
            self._rule(
                name,
                "rank",
                "ShapeError",
                require,
                f"{has} {_literal(str(pattern))}{needs}",
                when,
                loop,
            )
        by_size: list[dict[str, list[str]]] = [{} for _ in matches]
        dims: dict[str, Dimension] = {}
        for found, match in zip(by_size, matches, strict=True):
            for dim, place in match.places:
                found.setdefault(dim.size.source, []).append(place)
                dims[dim.size.source] = dim
        new = [size for size, dim in dims.items() if self._is_new(dim)]
        for size in new:
            place = either([found[size][0] for found in by_size])
            if size not in tensor.each:
                self._bind(size, self._from_first(tensor, place), name)
            elif loop:
                self._bind(
                    size,
                    self._formula(f"[{place} for {loop.variable} in {loop.over.source}]").expr,
                    name,
                )
        for position, (size, dim) in enumerate(dims.items()):
            wanted = f"{size}[{self._index}]" if size in tensor.each else _grouped(size)
            settled = size in new and (not tensor.is_list or size in tensor.each)
            tests = [
                " and ".join(f"{p} == {wanted}" for p in found.get(size, [])[settled:])
                for found in by_size
            ]
            if any(tests):
                is_number = dim.size.expr.form == "literal"
                message = f"{has} must match {_literal(str(pattern))}" + (
                    "" if is_number else f" with {_literal(size)} = {{{wanted}}}"
                )
                require = either([test or "True" for test in tests])
                self._rule(
                    name, f"dim-{dim.name or position}", "ShapeError", require, message, when, loop
                )
                repeats = dim.name and self._scope.symbols[size].role == "dimension" and all(tests)
                if repeats and not (when or loop):
                    self._bind(
                        size,
                        self._formula(either([found[size][-1] for found in by_size])).expr,
                        name,
                    )
