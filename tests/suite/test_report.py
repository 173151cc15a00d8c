"""The report that `make suite` has just written leaves nothing out."""

import json

from opspec._base.backends import DEFAULT
from opspec.codegen.project import built_in_project


def test_every_op_has_passed_in_every_basic_mode_with_every_rule_and_dtype(checkout):
    report, project = json.loads((checkout / "build/report.json").read_text()), built_in_project()
    assert report["ok"] and not report["gaps"]
    assert not [row for row in report["rows"] if row["not_run"]]
    for name, op in project.ops.items():
        coverage = report["coverage"][name]
        assert all(count for key in ("rules", "dtypes") for count in coverage[key].values()), name
        modes = {
            f"{b.name}/{m.name}"
            for b in DEFAULT.values()
            for m in b.modes
            if project.has_mode(op, m) and not m.optional
        }
        assert {mode for mode, passed in coverage["modes"].items() if passed} == modes, name
