"""A query in plain Python gives on open sizes what it gives on numbers, or says that it cannot."""

import contextlib
import itertools
import math

import numpy as np
import pytest

from opspec import errors
from opspec.runtimes.common.call import BaseCall
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.shapes import ShapeCall

POINTS = np.array(list(itertools.product(range(5), repeat=3)))


class AtEveryPoint(Deferred):
    """An open size with its value at each of POINTS. Like a graph, it fails on a division by 0."""

    @property
    def dtype(self):
        return self.tensor.dtype.name

    def apply(self, function, *operands):
        with np.errstate(all="raise"):
            plain = [getattr(operand, "tensor", operand) for operand in operands]
            return AtEveryPoint(getattr(np, function)(*plain))


class Tracing(BaseCall):
    def __init__(self):
        super().__init__("op")
        self.sizes = tuple(map(AtEveryPoint, POINTS.T))

    def ask(self, query):
        return self.query(query, "sizes", self.sizes)

    def defer(self, *_):
        pass


def at(value, point):
    if isinstance(value, tuple):
        return [at(item, point) for item in value]
    return value.tensor[point] if isinstance(value, Deferred) else value


def agree(sizes):
    seen = {}
    return all(seen.setdefault(k, n) == n for k, n in zip("iji", sizes, strict=True))


def broadcast(sizes):
    widest = 1
    for size in sizes:
        if size != 1 and widest not in (1, size):
            return [-1]
        widest = max(widest, size)
    return [widest]


def problem(sizes):
    return "" if agree(sizes) else f"{sizes[0]} is not {sizes[2]}"


@pytest.mark.parametrize(
    "query",
    [
        agree,
        broadcast,
        sorted,
        math.prod,
        lambda s: [[max(s), min(s)], [abs(s[0] - s[1])]],
        lambda s: s[0] // s[1] + s[2] % s[1] if s[1] else -s[0],
        lambda s: s.count(1) + (s[:2] == s[1:]),
        lambda s: all(isinstance(n, int) and 1 <= n < 4 for n in s),
        lambda s: [7, 8, 9][s[0]] if s[0] in (0, 1, 2) else 2 * s[1] / 4,
        lambda s: np.int64(2) * s[0] if s[1] > np.int64(2) else 0.5,
    ],
)
def test_an_open_answer_is_the_plain_one_at_every_size(query):
    answer = Tracing().ask(query)
    for point, sizes in enumerate(POINTS.tolist()):
        assert at(answer, point) == query(tuple(sizes))


def test_a_text_can_be_compared_and_shown():
    answer = Tracing().ask(problem)
    assert (answer == "").tensor.tolist() == [agree(sizes) for sizes in POINTS]
    assert f"{answer}" == "… is not …"


def raises_on_a_mismatch(sizes):
    if not agree(sizes):
        raise ValueError
    return [sizes[1]]


@pytest.mark.parametrize("query", [raises_on_a_mismatch, lambda s: [s[1]] if agree(s) else []])
@pytest.mark.parametrize("rule", [lambda c: c.ask(agree), lambda c: c.ask(problem) == ""])
def test_what_an_earlier_rule_refuses_does_not_count(query, rule):
    call = Tracing()
    call.enforce_shape(rule(call), errors.ShapeError, "agree", "")
    (size,) = call.ask(query)
    assert size is call.sizes[1]


def swallows_errors(sizes):
    with contextlib.suppress(BaseException):
        return len(range(sizes[0]))
    return 0


def halves(sizes):
    size, steps = sizes[0], 0
    while size > 1:
        size, steps = size // 2, steps + 1
    return steps


@pytest.mark.parametrize(
    "query",
    [
        lambda s: list(range(s[0])),
        lambda s: [n for n in s if n != 1],
        lambda s: len(set(s)),
        lambda s: s[0].bit_length(),
        lambda s: math.isqrt(s[0]),
        lambda s: str(s[0]) == str(s[1]),
        lambda s: sum(n == k for n in s for k in range(12)),
        swallows_errors,
        halves,
    ],
)
def test_what_needs_a_number_is_refused_by_name(query):
    with pytest.raises(errors.ShapeError, match=r"sizes must be known.*known-shape"):
        Tracing().ask(query)


def test_a_shape_function_keeps_what_is_known():
    call = ShapeCall("op")
    sizes = (call.open_size(), call.open_size(), 5)
    answer = call.query(lambda s: [s[0], s[1] + 1] if agree(s) else 1 // 0, "sizes", sizes)
    assert call.describe(answer, "float32").shape == (5, None)


def test_jax_has_the_larger_of_two_symbolic_sizes():
    import jax

    from opspec.runtimes.jax.support import Call

    a, b = jax.export.symbolic_shape("a, b")
    assert Call("op").query(broadcast, "sizes", (a, 1, a)) == (a,)
    assert Call("op").query(max, "sizes", (a, b)) == jax.core.max_dim(b, a)
    with pytest.raises(errors.ShapeError, match="known-shape"):
        Call("op").query(lambda s: s[0] < s[1], "sizes", (a, b))
