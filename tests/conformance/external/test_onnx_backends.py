"""`opspec test-backend --onnx` and `opspec scoreboard`, outside any project."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from opspec.conformance.external.results import read_results
from opspec.conformance.natives import NoCounterpart
from opspec.conformance.onnx.graph import Value, op
from opspec.conformance.onnx.models import Model


@pytest.fixture
def check(opspec, tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("mock_backends.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(backend, ops, *flags):
        chosen = [f"--op={name}" for name in ops.split()]
        target = f"--onnx=mock_backends:{backend}"
        done = opspec(
            "test-backend", target, *chosen, "--profile=smoke", "--jobs=1", "--json=r.json", *flags
        )
        assert done.status in (0, 1), done.err
        return done, {
            each["op"]: each for each in json.loads(Path("r.json").read_text())["results"]
        }

    return run


def test_each_fault_is_found_and_has_a_script_that_a_right_backend_passes(check):
    done, results = check("Faulty", "softmax top_k one_hot scatter_nd_add matmul", "--junit=r.xml")
    assert done.status == 1
    assert {name for name, each in results.items() if each.get("faults")} == set(results) - {
        "matmul"
    }
    assert "rerun: opspec test-backend --onnx mock_backends:Faulty --op softmax --case " in done.out
    assert ElementTree.parse("r.xml").getroot().get("failures") == "4"
    for script in (
        fault["script"] for each in results.values() for fault in each.get("faults", ())
    ):
        assert "opspec" not in script
        script = re.sub(r"os\.environ.*", "", script)
        with pytest.raises((AssertionError, IndexError)):
            exec(script, {})
        if "TopK" not in script:  # The reference evaluator has its own order for NaN.
            exec(script.replace("Faulty", "Right"), {})


def test_differences_and_unsupported_calls_are_no_faults(check):
    done, results = check("OnlyFloat32", "softmax top_k")
    assert done.status == 0
    assert results["softmax"]["passed"] and results["softmax"]["unsupported"]
    assert results["softmax"]["lacks"] == ["bfloat16", "float16", "float64"]
    done, results = check("Right", "one_hot")
    assert done.status == 0
    assert list(results["one_hot"]["differences"]) == [
        "In ONNX a negative index counts from the end."
    ]


def test_a_run_that_checks_no_value_is_no_pass(check):
    done, _ = check("OnlyEmpty", "softmax segment_sum")
    assert done.status == 1
    assert "since no case could be checked" in done.out
    assert "no mapping, so not checked: segment_sum" in done.out


def test_a_crash_fails_its_case_and_the_run_goes_on(check):
    done, results = check("Dying", "matmul")
    assert done.status == 1
    assert "the process" in results["matmul"]["faults"][0]["message"]
    assert results["matmul"]["passed"] > 50


def test_a_hang_fails_its_case(check):
    done, results = check("Dying", "softmax", "--timeout=2")
    assert done.status == 1
    assert "hung" in results["softmax"]["faults"][0]["message"]


def test_a_limitation_excuses_a_fault_until_that_is_gone(check):
    record = "{op: softmax, backend: onnx, dtype: float32, reason: too large}"
    Path("known.yaml").write_text(f"format: 1\nlimitations:\n  - {record}\n")
    done, results = check("Faulty", "softmax", "--limitations=known.yaml")
    assert done.status == 0 and results["softmax"]["known"]
    done, _ = check("Right", "softmax", "--limitations=known.yaml", "--profile=quick")
    assert done.status == 1 and "no longer fails" in done.out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "name one thing to test"),
        ("--onnx=no_such_module --op=gelu", "No module named 'no_such_module'"),
        ("--onnx=json --op=gelu", "neither prepare nor run_model"),
        (
            "--onnx=onnx.reference --onnx-device=CUDA --op=gelu",
            "does not support the device 'CUDA'",
        ),
        ("--onnx=onnx.reference --family=gathr", "did you mean 'gather'"),
        ("--onnx=onnx.reference --family=tpu_embedding", "an op with state"),
    ],
)
def test_a_wrong_call_is_explained(opspec, flags, cause):
    done = opspec("test-backend", *flags.split())
    assert done.status == 2 and cause in done.err


def test_a_model_has_the_lowest_opset_that_takes_it():
    def opset(node, dtype):
        return Model([node(Value(np.zeros(2, dtype), 0))]).proto.opset_import[0].version

    assert [opset(op.Sin, "float32"), opset(op.Gelu, "float32"), opset(op.Sin, "bfloat16")] == [
        18,
        20,
        22,
    ]
    with pytest.raises(NoCounterpart):
        opset(op.Sin, "bool")


def test_the_scoreboard_replaces_only_what_it_runs(opspec, tmp_path):
    old = [
        {"op": name, "runtime": runtime, "passed": 1}
        for name in ("top_k", "unique")
        for runtime in ("numpy", "onnx-reference")
    ]
    (tmp_path / "ordering.json").write_text(json.dumps({"format": 1, "results": old}))
    assert (
        opspec("scoreboard", "--op=unique", "--runtime=onnx-reference", "--out", tmp_path).status
        == 0
    )
    is_new = {(each.op, each.runtime): each.passed > 1 for each in read_results(tmp_path)}
    assert len(is_new) == 4 and [key for key in is_new if is_new[key]] == [
        ("unique", "onnx-reference")
    ]
