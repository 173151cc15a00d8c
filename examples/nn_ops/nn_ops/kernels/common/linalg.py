"""The queries of `einsum`. They are plain Python, and also work on sizes that a graph leaves open."""

from __future__ import annotations

import re
from collections.abc import Sequence

Shapes = Sequence[Sequence[int]]


def _parts(equation: str) -> tuple[list[str], str]:
    terms, result = equation.split("->")
    return terms.split(","), result


def is_equation(equation: str) -> bool:
    if not re.fullmatch("[a-zA-Z,]*->[a-zA-Z]*", equation):
        return False
    terms, result = _parts(equation)
    return len(set(result)) == len(result) and set(result) <= set("".join(terms))


def term_ranks(equation: str) -> list[int]:
    return [len(term) for term in _parts(equation)[0]]


def _letter_sizes(equation: str, shapes: Shapes) -> dict[str, int] | None:
    sizes: dict[str, int] = {}
    for term, shape in zip(_parts(equation)[0], shapes, strict=True):
        for letter, size in zip(term, shape, strict=True):
            if sizes.setdefault(letter, size) != size:
                return None
    return sizes


def sizes_agree(equation: str, shapes: Shapes) -> bool:
    return _letter_sizes(equation, shapes) is not None


def result_shape(equation: str, shapes: Shapes) -> list[int]:
    sizes = _letter_sizes(equation, shapes)
    return [] if sizes is None else [sizes[letter] for letter in _parts(equation)[1]]
