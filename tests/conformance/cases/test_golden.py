import json
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from opspec._base import dtypes
from opspec._base.diagnostics import FileErrors, UsageError
from opspec.codegen.project import built_in_project, find_project
from opspec.conformance.cases.stored.golden import decode, encode, read_vectors, write_vectors
from opspec.conformance.running.execution.call_suite import CallSuite
from opspec.conformance.running.execution.jobs import check_reference
from opspec.conformance.running.session.projects import open_session
from opspec.conformance.running.session.selection import Selection
from opspec.conformance.tensors import exact

RECORDER = """
import numpy as np
from opspec.conformance.recording import Recording, Source

def pick(bench):
    take = Source("np.take", lambda: "numpy 2", lambda x, ids: np.take(x, ids))
    yield Recording("plain", take, {"x": np.int32([4, 5]), "ids": np.int32([1])})
    yield Recording("high", take, {"x": np.int32([4, 5]), "ids": np.int32([2])})
    yield Recording("negative", take, {"x": np.int32([4, 5]), "ids": np.int32([-1])}, "Nothing wraps.")
"""


@given(dtype=st.sampled_from(dtypes.ALL[1:]), raw=st.binary(min_size=64, max_size=64))
def test_a_tensor_is_stored_to_the_bit(dtype, raw):
    array = np.frombuffer(raw, dtype).reshape(2, -1)
    back = decode(json.loads(json.dumps(encode(array), allow_nan=False)))
    numbers = exact(array) == exact(array)
    assert (back.dtype, back.shape) == (array.dtype, array.shape)
    assert back[numbers].tobytes() == array[numbers].tobytes()
    assert (exact(back) != exact(back))[~numbers].all()


def test_every_stateless_op_has_30_recorded_vectors():
    project = built_in_project()
    with_state = {op.family for op in project.ops.values() if op.effects}
    for contract in open_session(project, Selection()).contracts.values():
        op, vectors = contract.op, read_vectors(contract)
        if op.family in with_state:
            assert vectors, op.name
        else:
            assert sum(vector.origin["kind"] == "recorded" for vector in vectors) >= 30, op.name
            # The frameworks promote a dtype that a spec refuses.
            if set(op.rule_errors.values()) != {"DTypeError"}:
                assert any(vector.recorded.rule for vector in vectors), op.name


def test_recording_names_the_origin_and_each_departure(scratch, opspec):
    scratch.write("PACKAGE/recorders/demo.py", RECORDER)
    assert "3 added" in opspec("golden", "record").out
    plain, high, negative = json.loads((scratch.root / "golden/demo/pick.json").read_text())[
        "vectors"
    ]
    assert plain["origin"] == {
        "kind": "recorded",
        "op": "np.take",
        "version": "numpy 2",
        "fields": ["outputs"],
    }
    assert (high["origin"]["raised"], high["error"]["rule"]) == ("IndexError", "id-in-range")
    assert negative["origin"] == {"kind": "frozen"}
    assert negative["departs"].startswith("Nothing wraps.")


def test_an_unexplained_difference_is_not_recorded(scratch, opspec):
    scratch.write("PACKAGE/recorders/demo.py", RECORDER.replace(', "Nothing wraps."', ""))
    assert opspec("golden", "record").status == 1
    assert not (scratch.root / "golden").exists()


def test_a_stored_vector_is_never_rewritten_silently(scratch, opspec):
    opspec("golden", "freeze")
    path = scratch.root / "golden/demo/pick.json"
    stored = path.read_text()
    assert "0 added, 0 replaced" in opspec("golden", "freeze").out
    scratch.replace("PACKAGE/references/demo.py", "* scale", "* scale + 1")
    assert opspec("golden").status == 1
    assert "pass --overwrite" in opspec("golden", "freeze").err
    assert path.read_text() == stored
    assert opspec("golden", "freeze", "--overwrite").status == 0
    assert path.read_text() != stored


def test_a_vector_catches_a_reference_and_kernel_that_are_wrong_together(scratch, opspec):
    opspec("generate")
    opspec("golden", "freeze")
    scratch.replace("PACKAGE/references/demo.py", "* scale", "* 1")
    scratch.edit_kernel("type(scale)", "type(1)")
    assert opspec("conform", "--no-golden").status == 0
    assert opspec("conform").status == 1


def test_a_newer_format_is_refused(scratch, opspec):
    scratch.write("golden/demo/pick.json", '{"format": 2}')
    assert 'reads golden files with "format": 1' in opspec("golden").err


def suite_of_pick():
    return CallSuite(open_session(find_project(), Selection()).contracts["pick"], Selection())


@pytest.fixture
def frozen(scratch, opspec):
    opspec("golden", "freeze", "--count", 6)
    return (scratch.root / "golden/demo/pick.json").read_text()


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_a_damaged_file_passes_or_gets_a_message(scratch, opspec, frozen, data):
    tokens = re.findall(r'"[^"]*"|\[[^\[\]{}]*\]|[-\w.]+|\W', frozen)
    junk = st.sampled_from(
        ["null", "[]", "{}", "-1", "1e999", '""', "[[1]]", "true", "", "9" * 30]
    ) | st.sampled_from(tokens)
    tokens[
        data.draw(st.sampled_from([n for n, token in enumerate(tokens) if token not in ",: \n"]))
    ] = data.draw(junk)
    scratch.write("golden/demo/pick.json", "".join(tokens))
    # In this process, since a command would start a worker for each example.
    try:
        assert check_reference(suite_of_pick()).rows[0].ran
    except FileErrors as error:
        assert re.search(r"pick.json:\d+:\d+: error", str(error))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file, vector: file["vectors"].append(vector), "an earlier vector is named"),
        (lambda file, vector: file.update(note="Mine."), "unknown key 'note'"),
        (lambda file, vector: vector.update(layout="stridden"), "the layout is one of"),
        (lambda file, vector: vector.update(calls=[{}]), "each has its own arguments"),
        (lambda file, vector: vector.update(compiled=vector["outputs"]), "goes with 'error'"),
        (lambda file, vector: vector.update(gradients={"x": [2]}), "another shape than x"),
    ],
)
def test_what_would_be_lost_or_never_checked_is_refused(scratch, opspec, change, message):
    arguments = {"x": np.float32([4, 5]), "ids": np.int32([1])}
    vector = {"name": "a", "origin": {"kind": "frozen"}}
    vector |= encode({"arguments": arguments, "outputs": {"y": np.float32([5])}})
    file = {"format": 1, "op": "pick", "vectors": [vector]}
    change(file, vector)
    scratch.write("golden/demo/pick.json", json.dumps(file))
    assert message in opspec("golden").err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"high"', '"plain"', "names two recordings 'plain'"),
        ("np.take(x, ids))", "np.take(x, ids), lambda x, ids: {'x': ids})", "another shape than x"),
    ],
)
def test_a_recorders_mistake_writes_nothing(scratch, opspec, old, new, message):
    scratch.write("PACKAGE/recorders/demo.py", RECORDER.replace(old, new))
    assert message in opspec("golden", "record").err
    assert not (scratch.root / "golden").exists()


def test_a_file_too_large_to_read_is_not_written(scratch, opspec, monkeypatch):
    monkeypatch.setattr("opspec.conformance.cases.stored.golden._MAX_BYTES", 100)
    suite = suite_of_pick()
    with pytest.raises(UsageError, match="holds at most"):
        write_vectors(suite.contract, [suite.frozen(suite.recorded[0], "one")])
    assert not (scratch.root / "golden").exists()


def test_a_pinned_call_whose_result_is_open_can_be_read_back(scratch, opspec):
    opspec("generate")
    # The result now hangs on whether subnormals are flushed.
    scratch.replace("PACKAGE/references/demo.py", "x[i] *", "(x[i] + (0 < x[i] < 1e-38)) *")
    suite = suite_of_pick()
    case = next(
        case
        for case in suite.cases
        if not suite.broken_rules(case) and suite.expect(case).unspecified
    )
    assert opspec("golden", "pin", "--op", "pick", "--case", case.id).status == 0
    assert opspec("golden").status == 0


def test_a_changed_sign_of_zero_is_a_change(scratch, opspec):
    opspec("golden", "freeze", "--count", 200)
    path = scratch.root / "golden/demo/pick.json"
    stored = path.read_text()
    scratch.replace("PACKAGE/references/demo.py", "* scale", "* scale + 0")
    assert "pass --overwrite" in opspec("golden", "freeze", "--count", 200).err
    assert path.read_text() == stored


REFUSING = """
import numpy as np
from opspec.conformance.recording import Recording, Source

def pick(bench):
    source = Source("np.take", lambda: "numpy 2", lambda x, ids: CALL)
    yield Recording("high", source, {"x": np.int32([1]), "ids": np.int32([1])})
"""


def test_of_a_refused_call_only_the_refusal_is_said_to_come_from_outside(scratch, opspec):
    scratch.edit_spec("compiled: unspecified", "compiled: zero")
    scratch.replace(
        "PACKAGE/references/demo.py", "x[i] * scale", "x[i] * scale if 0 <= i < len(x) else 0"
    )
    scratch.write("PACKAGE/recorders/demo.py", REFUSING.replace("CALL", "np.take(x, ids)"))
    assert opspec("golden", "record").status == 0
    (vector,) = json.loads((scratch.root / "golden/demo/pick.json").read_text())["vectors"]
    assert ("compiled" in vector, vector["origin"]["fields"]) == (True, ["refusal"])
    assert re.search(r"pick +0 +1 +0 ", opspec("golden").out)


@pytest.mark.parametrize(
    "call", ["np.tkae(x, ids)", "take(x, ids)", "np.take(x, idx=ids)", "open('gone')"]
)
def test_a_recorders_own_accident_is_no_refusal(scratch, opspec, call):
    scratch.write("PACKAGE/recorders/demo.py", REFUSING.replace("CALL", call))
    assert "which is no refusal" in opspec("golden", "record").err
    assert not (scratch.root / "golden").exists()
