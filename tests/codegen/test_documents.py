"""Sibling ops in one file, shared fragments, and drafts."""

import json

import jsonschema
import pytest

from opspec.codegen.project import find_project
from opspec.codegen.reading.yaml_nodes import read_yaml

FILE, PICK = "specs/unary/all.yaml", "specs/demo/pick.yaml"
UNARY = """\
format: 1
types: {T: floating}
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
outputs:
  y: {dtype: T, shape: [dims...], accuracy: derived, doc: The result.}
ops:
  sqrt: {summary: The square root., examples: [{given: {x: [4]}, gives: {y: [2]}}]}
  exp: {summary: The exponential., examples: [{given: {x: [0]}, gives: {y: [1]}}]}
  floor: {summary: Rounds down., types: {T: real}, outputs: {y: {accuracy: exact}}}
"""
DRAFT = "format: 1\nop: later\nsummary: TODO\n"


def test_each_entry_is_an_op_with_the_shared_keys_under_its_own(scratch):
    scratch.write(FILE, UNARY)
    ops = find_project().ops
    assert list(ops) == ["pick", "exp", "floor", "sqrt"]
    assert ["int32" in ops[name].types["T"] for name in ("exp", "floor")] == [False, True]
    floor = ops["floor"].outputs[0]
    assert (floor.accuracy.kind, floor.doc) == ("exact", "The result.")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("inputs:", "imputs:", 3, "did you mean 'inputs'"),
        ("T: floating", "T: floting", 2, "(for sqrt and 1 more)"),
        ("[dims...], acc", "[dim...], acc", 6, "dim"),
        ("format: 1\n", "", 7, "(for every op in this file)"),
        ("format: 1", "format: 1\nop: sqrt", 2, "remove 'op'"),
        ("summary: Rounds down., ", "", 10, "needs the key 'summary'"),
        ("  floor: {", "  floor: {ops: {}, ", 10, "no 'ops' of its own"),
        ("  floor: {", "  other: 3\n  floor: {", 10, "the keys in which this op differs"),
        ("  floor:", "  pick:", 10, "defines 'pick' too"),
        ("  floor:", "  ../up:", 10, "../up"),
    ],
)
def test_a_mistake_is_reported_once_where_it_stands(scratch, opspec, old, new, line, message):
    scratch.write(FILE, UNARY.replace(old, new))
    errors = [each for each in opspec("check").err.splitlines() if "error:" in each]
    assert len({each.partition("error:")[2] for each in errors}) == len(errors)
    assert all(int(each.split(":")[1]) <= max(line, 7) for each in errors), errors
    assert any(f"all.yaml:{line}:" in each and message in each for each in errors), errors


def test_an_op_that_moves_under_ops_keeps_its_bindings(scratch, opspec):
    opspec("generate")
    text = (scratch.root / PICK).read_text().replace("op: pick", "ops: {pick: }")
    (scratch.root / PICK).unlink()
    scratch.write("specs/demo/many.yaml", text)
    assert opspec("generate", "--check").status == 0


def test_fragments_come_from_the_family_the_top_or_another_family(scratch, opspec):
    scratch.write("specs/_base.yaml", "version: 2\ndoc: Top.\n")
    scratch.write("specs/demo/_base.yaml", "include: _base\nversion: 3\n")
    scratch.write("specs/demo/_more.yaml", "include: _base\naliases: [root]\n")
    scratch.write(
        FILE, "include: _base\n" + UNARY.replace("sqrt: {", "sqrt: {include: demo/_more, ")
    )
    ops = find_project().ops
    assert [(ops[n].version, ops[n].doc) for n in ("exp", "sqrt")] == [(2, "Top."), (3, "Top.")]
    scratch.replace(FILE, "demo/_more", "_more")
    assert "did you mean 'demo/_more'" in opspec("check").err


def test_the_schema_knows_siblings(scratch, opspec):
    validator = jsonschema.Draft7Validator(json.loads(opspec("schema").out))
    for text, is_valid in [
        (UNARY, True),
        (UNARY.replace("summary: Rounds", "sumary: Rounds"), False),
        (UNARY + "op: sqrt\n", False),
    ]:
        assert validator.is_valid(read_yaml(scratch.write(FILE, text), []).plain()) == is_valid


def test_a_draft_is_left_out_with_a_notice_but_fails_the_check(scratch, opspec):
    scratch.write("specs/demo/later.yaml", DRAFT)
    scratch.write(FILE, UNARY.replace("Rounds down.", "TODO"))
    result = opspec("generate")
    assert (result.status, result.err.count("drafts are left out: later, floor")) == (0, 1)
    assert list(find_project().ops) == ["pick", "exp", "sqrt"]
    result = opspec("conform", "--op", "later")
    assert (result.status, "later is a draft" in result.err) == (2, True)
    result = opspec("check")
    assert (result.status, result.err.count("summary is still TODO")) == (1, 2)


@pytest.mark.parametrize("use", ["a binding", "golden vectors"])
def test_an_op_that_is_in_use_cannot_become_a_draft(scratch, opspec, use):
    scratch.write(FILE, UNARY)
    if use == "a binding":
        opspec("generate")
    else:
        scratch.write("golden/demo/pick.json", "{}")
    before = scratch.generated()
    scratch.edit_spec("accuracy: rounded", "accuracy: TODO")
    for command in (["generate"], ["conform"], ["golden", "freeze"]):
        result = opspec(*command)
        assert (result.status, f"cannot be a draft, since it has {use}" in result.err) == (1, True)
    assert scratch.generated() == before
