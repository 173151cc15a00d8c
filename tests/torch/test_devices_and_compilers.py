"""`opspec test-backend` on PyTorch's own operators."""

import json
import shutil
from pathlib import Path

import pytest

PLUG_IN = """
import torch
from torch.overrides import TorchFunctionMode

class IgnoresStrides(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.nn.functional.softmax and args[0].numel() and args[0].ndim > 1:
            x = args[0]
            if 0 not in x.stride():
                args = (x.as_strided(x.shape, torch.empty(x.shape).stride()), *args[1:])
        return function(*args, **(kwargs or {}))

IgnoresStrides().__enter__()
"""


@pytest.fixture
def check(opspec, tmp_path, monkeypatch, checkout):
    shutil.copy(checkout / "tests/conformance/external/mock_backends.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(*flags):
        done = opspec("test-backend", "--profile=smoke", "--jobs=1", "--json=r.json", *flags)
        assert done.status in (0, 1), done.err
        return done, json.loads(Path("r.json").read_text())["results"]

    return run


def test_every_signature_reaches_the_compiler(check):
    done, (result,) = check("--torch-compile=mock_backends:compiles_wrong_at_last", "--op=softmax")
    assert done.status == 1 and result["passed"]
    script = result["faults"][0]["script"].replace("os.environ", "{}")
    assert "opspec" not in script
    exec(script.replace("compiles_wrong_at_last", "compiles_right"), {})
    with pytest.raises(AssertionError):
        exec(script.replace("compiles_wrong_at_last", "compiles_wrong"), {})


def test_a_guard_that_reads_values_does_not_stop_the_compiler(check):
    done, (result,) = check("--torch-compile=eager", "--op=bincount")
    assert done.status == 0 and result["passed"]


def test_a_compiler_that_is_never_called_does_not_pass(check, monkeypatch):
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    done, _ = check("--torch-compile=eager", "--op=softmax")
    assert done.status == 1 and "no case could be checked" in done.out


def test_a_plug_in_that_ignores_strides_fails(check):
    Path("plug_in.py").write_text(PLUG_IN)
    done, (result,) = check("--torch-import=plug_in", "--op=softmax")
    assert done.status == 1
    assert "it passes with contiguous tensors" in result["faults"][0]["message"]
    assert "import plug_in" in result["faults"][0]["script"]
