"""The shape solver finds varied calls where only a query knows the ranks and the sizes."""

from opspec.codegen.project import find_project
from opspec.conformance.contract import Contract
from opspec.conformance.running.execution.call_suite import CallSuite
from opspec.conformance.running.session.selection import Selection

EQUATIONS = ("bqhd,bkhd->bhqk", "ij,jk,kl->il", "ii->i")
SPEC = f"""\
format: 1
op: pick
summary: An einsum in which a size of 1 broadcasts.
inputs:
  xs: {{dtype: float32, list: true, shape: [sizes...], each: [sizes], doc: The operands.}}
attrs:
  equation: {{type: str, choices: {list(EQUATIONS)}, doc: The equation.}}
queries:
  problem: {{takes: [str, "list[list[int]]"], returns: str, doc: What is wrong.}}
outputs:
  y: {{dtype: float32, shape: [], accuracy: exact, doc: Nothing much.}}
errors:
  shapes-fit:
    require: problem(equation, sizes) == ''
    raise: ShapeError
    message: "{{problem(equation, sizes)}}"
"""
REFERENCE = """\
def pick(xs):
    return 0.0

def problem(equation, shapes):
    terms, sizes = equation.split("->")[0].split(","), {}
    if list(map(len, terms)) != list(map(len, shapes)):
        return "the ranks are wrong"
    for term, shape in zip(terms, shapes):
        for letter, n in zip(term, shape):
            if n != 1 and sizes.setdefault(letter, n) != n:
                return f"{letter} is {n} and {sizes[letter]}"
    return ""
"""


def test_each_equation_gets_unequal_large_and_broadcast_sizes(scratch):
    scratch.write("specs/demo/pick.yaml", SPEC)
    scratch.write("PACKAGE/references/demo.py", REFERENCE)
    project = find_project(scratch.root)
    suite = CallSuite(Contract(project.ops["pick"], project.references), Selection(golden=False))
    calls = {
        (case.arguments["equation"], tuple(x.shape for x in case.arguments["xs"]))
        for case in suite.valid_generated
    }
    for equation in EQUATIONS:
        letters = equation.split("->")[0].replace(",", "")
        drawn = [sum(shapes, ()) for own, shapes in calls if own == equation]
        assert len(drawn) >= 5
        assert any(len(set(sizes) - {0, 1}) >= min(len(set(letters)), 3) for sizes in drawn)
        assert any(max(sizes) > 64 for sizes in drawn)
        assert any(
            len(set(zip(letters, sizes, strict=True))) > len(set(letters)) for sizes in drawn
        )
