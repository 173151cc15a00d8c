import configparser
import functools
import subprocess
import sys

import pytest

from opspec._base.backends import BUILT_IN
from opspec.codegen.project import built_in_project
from opspec.conformance.accuracy.arithmetic import Arithmetic
from opspec.conformance.columns import Column
from opspec.conformance.running.session import projects
from opspec.conformance.running.session.hardware import missing_hardware, tpu_name
from opspec.conformance.running.session.selection import Selection


def with_pci_device(root, vendor, device):
    folder = root / "sys/bus/pci/devices" / device
    folder.mkdir(parents=True)
    (folder / "vendor").write_text(f"{vendor}\n")
    (folder / "device").write_text(f"{device}\n")
    return root


def test_a_tpu_is_told_from_googles_other_devices(tmp_path):
    assert missing_hardware("tpu", with_pci_device(tmp_path, "0x1ae0", "0x0042"))
    assert not missing_hardware("tpu", with_pci_device(tmp_path, "0x1ae0", "0x0063"))


@pytest.mark.parametrize(
    ("chip", "asked", "allowed", "is_unknown"),
    [
        ("0x0063", (), ("tpu-v5e",), False),
        ("0x0062", ("bfloat16",), ("tpu-v5p", "bfloat16"), False),
        ("0x006f", (), ("tpu-v5p", "tpu-v5e"), True),
        ("0x006f", ("tpu-v5p",), ("tpu-v5p",), False),
    ],
)
def test_a_tpu_gets_its_chips_errors(
    tmp_path, monkeypatch, capsys, chip, asked, allowed, is_unknown
):
    root = with_pci_device(tmp_path, "0x1ae0", chip)
    for function in (missing_hardware, tpu_name):
        monkeypatch.setattr(projects, function.__name__, functools.partial(function, root=root))
    selection = Selection(("softmax",), ("jax",), device="tpu", arithmetic=Arithmetic.of(asked))
    session = projects.open_session(built_in_project(), selection)
    assert session.implementations["softmax", Column("jax")].allowances.arithmetic.names == allowed
    assert f"--arithmetic={allowed[0]}" in session.rerun("softmax", Column("jax"), "jit", "0")
    assert ("no table of errors for a TPU v6e" in capsys.readouterr().err) == is_unknown


@pytest.mark.parametrize("device", ["gpu", "tpu"])
def test_without_the_hardware_no_process_starts(no_project, opspec, monkeypatch, device):
    monkeypatch.setattr(
        projects, "missing_hardware", functools.partial(missing_hardware, root=no_project)
    )
    monkeypatch.setattr(subprocess, "Popen", None)
    result = opspec("conform", "--device", device)
    assert (result.status, f"no {device.upper()}" in result.err) == (2, True)


def test_a_driver_without_a_device_does_not_fall_back_to_the_cpu(no_project, opspec, monkeypatch):
    monkeypatch.setattr(projects, "missing_hardware", lambda _: None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    result = opspec("conform", "--device", "gpu", "--op", "unique")
    assert (result.status, "JAX finds no GPU" in result.err) == (2, True)


def test_a_missing_libtpu_gets_the_install_command(no_project, opspec, monkeypatch):
    monkeypatch.setitem(sys.modules, "libtpu", None)
    result = opspec("tpu")
    assert (result.status, "jax[tpu]" in result.err) == (2, True)


def test_on_a_gpu_jax_and_pytorch_share_one_cuda_and_the_memory(checkout):
    tox = configparser.ConfigParser()
    tox.read(checkout / "tox.ini")
    # PyPI's builds of PyTorch 2.13 are for CUDA 13. Another release needs another look.
    assert {"gpu: jax[cuda13]", "gpu: torch==2.13.0"} <= {
        line for line in tox["testenv:on-{gpu,tpu}"]["deps"].splitlines() if "gpu:" in line
    }
    assert BUILT_IN["jax"].environment["gpu"]["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
