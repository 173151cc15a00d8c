"""What `diff` makes of rewritten expressions, and of each part of the language."""

import pytest

from opspec._authoring.drawn_calls import DrawnCalls
from opspec.codegen.diff.breaks import breaks
from opspec.codegen.reading.loader import load_specs

SPEC = """\
format: 1
op: f
summary: Some op.
inputs:
  x: {{dtype: [float32, int8], shape: [batch..., n], doc: X.}}
attrs:
  k: {{{k}, doc: K.}}
outputs:
  y: {{{form}, {y}, doc: Y.}}
errors:
  fits: {{require: "{rule}", raise: ShapeError, message: No.}}
kernel: {{foreign: {foreign}}}
"""
PARTS = {
    "k": "type: int, default: 1, min: 1",
    "form": "dtype: dtype(x), shape: [batch..., n]",
    "y": "accuracy: exact",
    "rule": "n >= 0",
    "foreign": "false",
}
INT, UNION = "type: int, default: 1, min: 1", "type: 'int | list[int]', default: 1, min: 1"
AXIS, PAIRS = "type: axis, of: x, default: 0", 'type: "int | list[pair]", default: 1, min: 1'
LIST, SCALAR = "type: 'list[int]', default: [1, 1], count: 2", "type: scalar, default: 1, dtype: "
WHERE = "accuracy: exact, unspecified_where: "


def shape(size):
    return f"dtype: dtype(x), shape: ['{size}']"


@pytest.mark.parametrize(
    ("part", "old", "new", "message"),
    [
        ("rule", "n > k", "n - k >= 1", ""),
        ("rule", "n > k", "n - k >= 2", "is now refused"),
        ("rule", "n > 0", "n > 0 and n * k <= 3000000", "is now refused"),
        ("rule", "n > 0", "n > 0 and n != 4099", "4099"),
        ("rule", "n > 0", "n > 0 and rank(x) < 12", "is now refused"),
        ("rule", "n >= 0", "k // n >= 0", "makes an expression fail"),
        ("form", shape("n * 2"), shape("n + n"), ""),
        ("form", shape("n"), shape("min(n, 70000)"), "gives [70000], not"),
        ("form", PARTS["form"], "in_place: x", "now overwrites x"),
        ("form", "in_place: x", PARTS["form"], "no longer written to x"),
        ("k", INT, f"{UNION}, count: rank(x)", ""),
        ("k", UNION, INT, "from int | list[int] to int"),
        ("k", UNION, PAIRS, ""),
        ("k", PAIRS, UNION, "changes its type"),
        ("k", PAIRS, PAIRS.replace(']"', "] | 'same'\""), ""),
        ("k", PAIRS.replace(']"', "] | 'same'\""), PAIRS, "changes its type"),
        ("k", "type: pair, default: [1, 1]", LIST, ""),
        ("k", LIST, "type: 'int | list[int]', default: 1, count: 2", ""),
        ("k", LIST, "type: 'int | list[int]', default: 2, count: 2", "gives [2, 2], not [1, 1]"),
        ("k", LIST, LIST.replace("count: 2", "count: rank(x)"), "k-count may refuse more"),
        ("k", "type: int, default: 0, min: -rank(x), max: rank(x) - 1", AXIS, ""),
        ("k", "type: int, default: 0", AXIS, "k-range is new"),
        ("k", AXIS, AXIS.replace("axis", "axes"), ""),
        ("k", AXIS.replace("axis", "axes"), AXIS, "changes its type"),
        ("k", AXIS, AXIS.replace("of: x", "of: rank(x) + 1"), "may stand for another value"),
        ("k", "type: float, default: 1", f"{SCALAR}dtype(x)", "k-fits is new"),
        ("k", f"{SCALAR}float64", f"{SCALAR}float32", "may stand for another value"),
        ("y", "accuracy: exact", "accuracy: exact, zero_sign: any", "sign of a zero"),
        ("y", "accuracy: exact, zero_sign: any", "accuracy: exact", ""),
        ("y", "accuracy: exact", f"{WHERE}x < 0", "now unspecified where x < 0"),
        ("y", f"{WHERE}x < 0", f"{WHERE}x <= 0", "now unspecified"),
        ("y", f"{WHERE}x <= 0", f"{WHERE}x < 0", ""),
        ("y", "accuracy: {ulps: 2}", "accuracy: {ulps: 1 + k}", "may be off by 1 + k"),
        ("foreign", "false", "true", "now foreign"),
        ("foreign", "true", "false", ""),
    ],
)
def test_only_a_change_that_old_calls_can_see_is_a_break(tmp_path, part, old, new, message):
    (tmp_path / "demo").mkdir()
    ops = []
    for text in (old, new):
        (tmp_path / "demo/f.yaml").write_text(SPEC.format(**PARTS | {part: text}))
        ops.append(load_specs(tmp_path).ops["f"])
    found = "\n".join(breaks(*ops, DrawnCalls(*ops)))
    assert message in found if message else not found, found
