"""A report as JUnit XML: a suite for each backend, and a test for each op and mode."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from opspec._base.files import write_file
from opspec.conformance.reports.report import Report
from opspec.conformance.reports.terminal import counts_text, failure_text, stale_text


def _add(
    parent: ElementTree.Element, tag: str, text: str = "", **attributes: object
) -> ElementTree.Element:
    def legal(value: object) -> str:
        return "".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in str(value))

    element = ElementTree.SubElement(
        parent, tag, {name: legal(value) for name, value in attributes.items()}
    )
    element.text = legal(text) or None
    return element


def write_junit(report: Report, path: Path) -> None:
    root = ElementTree.Element("testsuites", name="opspec")
    for backend in dict.fromkeys(row.backend for row in report.rows):
        suite = _add(root, "testsuite", name=backend)
        about = report.backends.get(backend, {})
        properties = _add(suite, "properties")
        facts = {
            "opspec": report.opspec,
            "profile": report.profile,
            "seed": report.seed,
            "device": about.get("device"),
        }
        for name, value in (facts | about.get("versions", {})).items():
            _add(properties, "property", name=name, value=value)
        for row in (row for row in report.rows if row.backend == backend):
            test = _add(suite, "testcase", classname=f"{backend}.{row.op}", name=row.mode)
            failures = [f for f in report.failures if (f.op, f.backend) == (row.op, backend)]
            if row.failed:
                _add(
                    test,
                    "failure",
                    "\n\n".join(map(failure_text, failures)),
                    message=f"{row.failed} of {row.ran} cases failed",
                )
            elif not row.passed:
                reasons = [*row.not_run, *(f"unchecked: {reason}" for reason in row.unchecked)]
                otherwise = "known limitation" if row.known else "no case in this selection"
                _add(test, "skipped", message="; ".join(reasons) or otherwise)
            _add(
                test,
                "system-out",
                f"{counts_text([row])}\nrules: {', '.join(row.rules)}\ndtypes: {', '.join(row.dtypes)}"
                + "".join(f"\n{reason} ({count} cases)" for reason, count in row.not_run.items()),
            )
        for tally in (tally for tally in report.stale_limitations if tally.backend == backend):
            _add(
                _add(suite, "testcase", classname=f"{backend}.{tally.op}", name=tally.place),
                "failure",
                message=stale_text(tally),
            )
    if report.stopped or not report.executed:
        suite = _add(root, "testsuite", name="opspec")
        _add(
            _add(suite, "testcase", classname="opspec", name="selection"),
            "failure",
            message="the run was stopped" if report.stopped else "no case ran, or none was judged",
        )
    for element in (*root, root):
        for name, tag in (
            ("tests", "testcase"),
            ("failures", "failure"),
            ("skipped", "skipped"),
            ("errors", "error"),
        ):
            element.set(name, str(len(element.findall(f".//{tag}"))))
    del root.attrib["skipped"]  # Jenkins' schema allows it on a suite alone.
    ElementTree.indent(root)
    write_file(path, ElementTree.tostring(root, "utf-8", xml_declaration=True).decode())
