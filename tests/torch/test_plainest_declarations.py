"""`@implements(op, backend)`, with no other keyword, runs for every op on every backend."""

from opspec._base.backends import BUILT_IN
from opspec.codegen.project import built_in_project
from opspec.conformance.reports.report import REFERENCE, read_json

DECLARATION = """
@implements("{op}", "{backend}")
def {op}_on_{backend}(*arguments, **keywords):
    return importlib.import_module("opspec.{backend}").{op}(*arguments, **keywords)
"""


def test_each_plans_its_modes_and_passes_a_sample_of_its_cases(no_project, opspec):
    project = built_in_project()
    pairs = {
        (op.name, backend.name)
        for op in project.ops.values()
        for backend in BUILT_IN.values()
        if project.implements(backend, op)
    }
    source = "".join(DECLARATION.format(op=op, backend=backend) for op, backend in sorted(pairs))
    head = "import importlib\nfrom opspec.testing import implements\n"
    (no_project / "mine.py").write_text(head + source)
    flags = ["--profile=smoke", "--shard=1/12", "--jobs=1", "--json=report.json"]
    result = opspec("conform", "--impl=mine", *flags)
    report = read_json(no_project / "report.json")
    # TensorFlow has no gradient through float8. The built-in limitation excuses only the binding.
    assert {(each.op, each.backend) for each in report.failures} <= {("astype", "tensorflow")}, (
        result.out
    )
    rows = [row for row in report.rows if row.backend != REFERENCE]
    assert {(row.op, row.backend) for row in rows} == pairs
    assert not [row for row in rows if row.not_run]
    assert len({(row.op, row.backend) for row in rows if row.passed}) > len(pairs) / 2
