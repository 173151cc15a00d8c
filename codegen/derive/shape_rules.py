"""Matches shape patterns: names their dimensions, and derives the rules on ranks and sizes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from opspec.codegen.derive.steps import Steps, Underivable, grouped, verbatim
from opspec.codegen.language.expressions import INT, Expr
from opspec.codegen.model import (
    Attr,
    Dimension,
    Formula,
    Input,
)


def _total(terms: list[str]) -> str:
    """A sum of lengths, with its numbers added up."""
    number = sum(int(term) for term in terms if term.isdigit())
    named = [term for term in terms if not term.isdigit()]
    return " + ".join([*named, str(number)] if number or not named else named)


def _from_end(terms: list[str], rank: str) -> str:
    total = _total(terms)
    if total.isdigit():
        return f"-{total}" if total != "0" else ""
    return f"{rank} - {grouped(total)}"


@dataclass
class _Match:
    """How one branch of a pattern lies on a tensor: the rank that it needs and each item's place."""

    rank: str
    needs: str
    places: list[tuple[Dimension, str]]


class ShapeRules:
    def __init__(self, steps: Steps, ranks: Mapping[str, Formula], attrs: Iterable[Attr]) -> None:
        self._steps, self._ranks = steps, ranks
        least = {attr.name: attr.min.expr for attr in attrs if attr.min and not attr.when}
        #: The names that cannot be negative.
        self._natural = {
            n for n, bound in least.items() if bound.form == "literal" and bound.value >= 0
        }
        self._natural |= {
            n for n, symbol in steps.scope.symbols.items() if symbol.role == "dimension"
        }
        for name, formula in steps.lets.items():  # A let reads only those before it.
            if formula.expr.type == INT and self._never_negative(formula.expr):
                self._natural.add(name)

    def check(self, inputs: list[Input]) -> None:
        waiting = [tensor for tensor in inputs if tensor.kind != "nested"]
        for tensor in waiting:
            if tensor.count:
                name, count = tensor.name, grouped(tensor.count.source)
                message = f"{name} has {{len({name})}} tensors, but must have {{{count}}}"
                guard = self._steps.items(name, False, tensor.optional)[2]
                self._steps.rule(
                    name, "count", "InvalidArgumentError", f"len({name}) == {count}", message, guard
                )
        while waiting:
            ready = next((n for n, each in enumerate(waiting) if not self._obstacle(each)), None)
            if ready is None:
                raise Underivable(waiting[0].name, self._obstacle(waiting[0]) or "")
            self._check_shape(waiting.pop(ready))

    def _is_new(self, dim: Dimension) -> bool:
        name = dim.name or ""
        return (
            name not in self._steps.bound
            and name in self._steps.scope.symbols
            and self._steps.scope.symbols[name].role == "dimension"
        )

    def _length(self, dim: Dimension) -> str | None:
        if not dim.is_run:
            return "1"
        if not self._is_new(dim):
            return f"len({dim.size.source})"
        rank = self._ranks.get(dim.name or "")
        return grouped(rank.source) if rank else None

    def _obstacle(self, tensor: Input) -> str | None:
        """Why the input's pattern cannot be matched yet, if it cannot."""
        branches = tensor.shape.branches
        fresh = [{dim.name for dim in dims if self._is_new(dim)} for dims in branches]
        if fresh[0] != fresh[-1]:
            return f"both branches of a conditional shape must name {', '.join(sorted(map(str, fresh[0] ^ fresh[-1])))}"
        for name in map(str, fresh[0]):
            if (
                tensor.may_be_absent
                and not self._steps.scope.symbols[name].type.optional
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
                name
                for name in self._steps.missing(d.size.expr for d in dims)
                if name not in fresh[0]
            ]
            if missing := self._steps.missing(early) + late:
                return f"the shape of {tensor.name!r} needs {missing[0]!r}, which no other input settles first"
        return None

    def _never_negative(self, expr: Expr) -> bool:
        if expr.form == "name":
            return expr.value in self._natural
        if expr.form == "known" or (expr.form == "binary" and expr.value in "+*"):
            return all(map(self._never_negative, expr.args))
        return (
            expr.value >= 0
            if expr.form == "literal"
            else expr.form == "call" and expr.value in ("len", "rank")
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
        tests += [f"{grouped(r.source)} >= 0" for r in ranks if not self._never_negative(r.expr)]
        needs = ("at least " if gap < len(dims) else "") + (
            total if total.isdigit() else f"{{{total}}}"
        )
        return _Match(" and ".join(tests), needs, places)

    def _check_shape(self, tensor: Input) -> None:
        name, pattern = tensor.name, tensor.shape
        item, shown, when, loop = self._steps.items(name, tensor.is_list, tensor.optional)
        matches = [self._match(dims, item) for dims in pattern.branches]

        def either(sources: list[str]) -> str:
            if pattern.condition is None or sources[0] == sources[1]:
                return sources[0]
            return f"({sources[0]}) if {grouped(pattern.condition.source)} else ({sources[1]})"

        has = f"{shown} has shape {{shape({item})}}, but"
        if any(match.rank for match in matches):
            needs = (
                f" needs rank {matches[0].needs}"
                if len({m.needs for m in matches}) == 1
                else " has another rank"
            )
            require = either([match.rank or "True" for match in matches])
            self._steps.rule(
                name,
                "rank",
                "ShapeError",
                require,
                f"{has} {verbatim(str(pattern))}{needs}",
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
                self._steps.bind(size, self._steps.from_first(tensor, place), name)
            elif loop:
                self._steps.bind(
                    size,
                    self._steps.formula(
                        f"[{place} for {loop.variable} in {loop.over.source}]"
                    ).expr,
                    name,
                )
        for position, (size, dim) in enumerate(dims.items()):
            wanted = f"{size}[{self._steps.index}]" if size in tensor.each else grouped(size)
            settled = size in new and (not tensor.is_list or size in tensor.each)
            tests = [
                " and ".join(f"{p} == {wanted}" for p in found.get(size, [])[settled:])
                for found in by_size
            ]
            if any(tests):
                is_number = dim.size.expr.form == "literal"
                message = f"{has} must match {verbatim(str(pattern))}" + (
                    "" if is_number else f" with {verbatim(size)} = {{{wanted}}}"
                )
                require = either([test or "True" for test in tests])
                self._steps.rule(
                    name, f"dim-{dim.name or position}", "ShapeError", require, message, when, loop
                )
                repeats = (
                    dim.name and self._steps.scope.symbols[size].role == "dimension" and all(tests)
                )
                if repeats and not (when or loop):
                    self._steps.bind(
                        size,
                        self._steps.formula(either([found[size][-1] for found in by_size])).expr,
                        name,
                    )
