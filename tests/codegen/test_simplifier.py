"""Simplifying keeps an expression's value, and printing keeps its tree."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opspec.codegen.language.expressions import INT, RUN, Stage, Symbol
from opspec.codegen.language.parser import parse
from opspec.codegen.language.printing import printed
from opspec.codegen.language.scopes import Scope
from opspec.codegen.language.simplifier import simplified
from opspec.conformance.expected.interpreter import Evaluator

SYMBOLS = {name: Symbol("attribute", INT) for name in "ab"}
SYMBOLS |= {
    "n": Symbol("dimension", INT, Stage.SHAPE),
    "run": Symbol("dimension", RUN, Stage.SHAPE),
}


def tree(source):
    return parse(source, Scope(SYMBOLS, {}), lambda _start, _end, message: pytest.fail(message))


def forms(templates, part):
    return st.builds(str.format, st.sampled_from(templates), part, part, part)


ARITHMETIC = ["({} + {})", "({} - {})", "({} - ({} - {}))", "-({})", "({} * {})", "({} // 2)"]
OTHERS = ["max({}, {})", "len(run[{}:{}])", "({} if {} > 0 else {})", "sum([i - {} for i in run])"]
NUMBERS = st.recursive(
    st.sampled_from(["a", "b", "n", "0", "1", "-1", "2"]),
    lambda inner: forms(ARITHMETIC + OTHERS[:3], inner),
    max_leaves=9,
)
TESTS = forms(["{} >= 0", "{} <= {} - 1", "{} >= {} + 1", "{} == {}", "{} < {} <= {}"], NUMBERS)
SOURCES = (
    NUMBERS | forms(OTHERS, NUMBERS) | forms(["{}", "not {} or {}", "True and {} and {}"], TESTS)
)


@settings(max_examples=300)
@given(SOURCES, st.tuples(*[st.integers(-3, 3)] * 3))
def test_the_value_is_kept(source, values):
    names = dict(zip("abn", values, strict=True), run=(4, 5, 6))
    evaluate = Evaluator().evaluate
    assert evaluate(simplified(tree(source)), names) == evaluate(tree(source), names)


@given(SOURCES)
def test_printed_text_reads_back_as_the_same_tree(source):
    assert tree(printed(tree(source))) == tree(source)


@pytest.mark.parametrize(
    ("source", "simple"),
    [
        ("run[a + (b - a)]", "run[b]"),
        ("b - a >= 0", "b >= a"),
        ("0 <= a and a <= n - 1", "0 <= a < n"),
        ("1 + a + 1", "a + 2"),
        ("a >= 1", "a >= 1"),
    ],
)
def test_what_a_person_would_have_written(source, simple):
    assert printed(simplified(tree(source))) == simple
