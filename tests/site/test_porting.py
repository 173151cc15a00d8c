"""What the porting guide counts, and what the stored results that it is built from hold."""

import json
import re
from pathlib import Path

import pytest

from opspec._site import porting
from opspec._site.runtimes import Runtimes
from opspec.codegen.project import built_in_project
from opspec.conformance.audit import findings
from opspec.conformance.builtin import libraries
from opspec.conformance.external import results

WRONG = findings.Fault("wrong", "", "y = f()\nassert y == 1, y\n", 1)
RAISES = findings.Fault("raises", "", "f()\n", 1)


def score(level="float32", faults=(), unexplained=()):
    return findings.Score("gelu", "Lib", "`f`", level, 1, [], [], [], faults, unexplained)


def finding(*gives):
    natives = [findings.NativeResult("f", result, True, "JAX") for result in gives]
    return findings.Finding("NaN", "f()", "1", natives, 1)


def on_jax(*messages, differences=()):
    faults = [results.Fault(message, 1) for message in messages]
    return results.Result("gelu", "jax", faults=faults, differences=dict.fromkeys(differences, 1))


@pytest.mark.parametrize(
    ("found", "silent", "loud"),
    [
        (score(), 0, 0),
        (score(faults=[WRONG, WRONG, RAISES]), 2, 1),
        (score("storage"), 1, 0),
        (score(unexplained=["y is 2, expected 1", "raised KeyError"]), 1, 1),
        (finding("2", "3"), 1, 0),
        (finding("2", "raises KeyError"), 1, 1),
        (finding("the process crashed"), 0, 1),
        (on_jax("y is 2, expected 1", "raised KeyError", "the process crashed"), 1, 2),
        (on_jax(differences=["It takes a subnormal for 0.", "A zero divisor raises."]), 1, 1),
    ],
)
def test_a_wrong_number_counts_as_silent_whoever_found_it(found, silent, loud):
    def given(kind):
        return [found] if isinstance(found, kind) else []

    project = built_in_project()
    audit = findings.Audit(0, ops={"gelu": given(findings.Finding)}, scores=given(findings.Score))
    section = porting.sections(project, audit, Runtimes(project, given(results.Result)))["gelu"]
    assert [cell.text for cell in section.cells] == [str(silent), str(loud)]


def strings_in(value):
    if isinstance(value, dict | list):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from strings_in(each)
    elif isinstance(value, str):
        yield value


def test_no_stored_file_holds_a_path_of_a_machine(checkout):
    path = re.compile(r"(?<![\w.)\]/+])(?:/[\w.-]+){2,}|\b[A-Z]:\\|site-packages")
    for text in ("at /home/me/a.py:3", 'File "/tmp/x/a.py"', r"C:\Users\me", "(/src/op.cpp:1)"):
        assert path.search(text)
    files = list(checkout.glob("docs/**/*.json"))
    assert len(files) > 10
    for file in files:
        # Packed arrays are in base64, which has slashes.
        texts = (
            re.sub(r"b64decode\(.*?\)", "", s) for s in strings_in(json.loads(file.read_text()))
        )
        assert not [match[0] for text in texts for match in path.finditer(text)], file.name


def test_a_fault_script_sets_the_kernels_and_the_device_that_it_needs(checkout):
    folder = Path(libraries.__file__).with_name("faults")
    written = {path.stem: path.read_text() for path in folder.glob("*.py")}
    for script in written.values():
        summary = script.partition("\n")[0]
        if "oneDNN" in summary:
            is_on = "without oneDNN" not in summary
            assert f'os.environ["TF_ENABLE_ONEDNN_OPTS"] = "{is_on:d}"' in script
        if "CPU" in summary and re.search("import (jax|tensorflow)", script):
            assert re.search('"JAX_PLATFORMS"] = "cpu"|"CUDA_VISIBLE_DEVICES"] = "-1"', script)
    for fault in findings.read_audit(checkout / "docs/audit.json").faults:
        assert fault.script == written[fault.name]
    stored = results.read_results(checkout / "docs/runtimes")
    scripts = [f.script for r in stored if r.runtime == "tensorflow" for f in r.faults if f.script]
    assert scripts and all("TF_ENABLE_ONEDNN_OPTS" in script for script in scripts)
