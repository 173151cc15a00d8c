"""All the generated cases of one op. The quick profile's are among the full profile's."""

from __future__ import annotations

import collections
import itertools
import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opspec._base.diagnostics import FileErrors, Location
from opspec.codegen.model import Op
from opspec.conformance.case import Case
from opspec.conformance.cases import signatures
from opspec.conformance.cases.faults import faults
from opspec.conformance.cases.filling import Filler, keeps_hints
from opspec.conformance.cases.values import THEMES, Random
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator, PastLimit, interpret
from opspec.conformance.kinds import LAYOUTS

ROUNDS = {"quick": 1, "full": 3}
_FAULTY_BASES = 14
_GIVE_UP_AFTER = 12


def generate(op: Op, seed: int, profile: str, evaluator: Evaluator) -> list[Case]:
    rng = random.Random(f"{op.name} {seed}")
    cases: dict[str, Case] = {}
    with expressions_guarded(op):
        for recipes in itertools.islice(signatures.recipes(op, rng), ROUNDS[profile]):
            for case in _round(op, recipes, rng, evaluator):
                cases.setdefault(case.id, case)
    return list(cases.values())


@contextmanager
def expressions_guarded(op: Op) -> Iterator[None]:
    """Report an expression that raises as a mistake in the spec, since a binding would raise it too."""
    try:
        yield
    except PastLimit as error:
        raise FileErrors.at(Location(op.path), str(error)) from None
    except UNEVALUABLE as error:
        message = f"an expression fails on a call that no earlier rule refuses: {type(error).__name__}: {error}"
        raise FileErrors.at(
            Location(op.path), f"{message}; guard it, or add a rule before it"
        ) from error


def _round(
    op: Op, recipes: list[signatures.Recipe], rng: random.Random, evaluator: Evaluator
) -> Iterator[Case]:
    value_rules = [rule for rule in op.rules if rule.on_values]
    bases: list[dict[str, Any]] = []
    for number, recipe in enumerate(recipes):
        signature = signatures.draw_valid(op, recipe, rng, evaluator)
        if signature is None:
            if number >= _GIVE_UP_AFTER and not bases:
                break
            continue
        filler = Filler(op, signature, evaluator, Random(zlib.crc32(rng.randbytes(8))))
        layout = rng.choice(LAYOUTS)
        calls = [filler.valid(theme) for theme in (*THEMES, "mixed")]
        spoiled = [filler.spoiled(call, rule) for rule in value_rules for call in calls[:2]]
        yield from (Case(op, call, layout=layout) for call in calls + spoiled if call is not None)
        if not recipe.large:
            bases.append(calls[0])
    rejected = (
        ("drawn", call)
        for recipe in recipes * 2
        if not recipe.large and (call := signatures.draw(op, recipe, rng, evaluator))
    )
    chosen = rng.sample(bases, min(len(bases), _FAULTY_BASES))
    changed = (
        fault for base in chosen for fault in faults(op, base, interpret(op, base, evaluator), rng)
    )
    yield from _invalid(op, itertools.chain(changed, rejected), evaluator)


def _invalid(
    op: Op, calls: Iterator[tuple[str, dict[str, Any]]], evaluator: Evaluator
) -> Iterator[Case]:
    """Yield a few calls for each rule and kind of change; and a few that break two, to see which is reported.

    An attribute changed to a value that is still valid is kept too: it lies just inside a boundary.
    """
    kept: collections.Counter[Any] = collections.Counter()
    for kind, arguments in calls:
        verdict = interpret(op, arguments, evaluator)
        if verdict.runs and not (kind.startswith("attribute") and keeps_hints(op, verdict)):
            continue
        rules = tuple(broken.rule for broken in verdict.broken)
        key = (rules, kind) if len(rules) < 2 else rules[:2]
        kept[key] += 1
        if kept[key] <= (6 if kind == "drawn" else 2 if len(rules) < 2 else 1):
            yield Case(op, arguments)
