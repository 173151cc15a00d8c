"""A full disk or a second run leaves every file whole, and the message names the file."""

import subprocess
import sys

import pytest

WITH_A_FULL_DISK = """
import resource, sys
from opspec._cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))
sys.exit(main(sys.argv[1:]))
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "command",
    [
        "init new",
        "scaffold",
        "generate",
        "golden freeze",
        "conform --json old",
        "conform --junit old",
    ],
)
@pytest.mark.slow
def test_a_full_disk_changes_nothing(scratch, opspec, command):
    opspec("generate")
    scratch.write("old", "an earlier report")
    if command in ("scaffold", "generate"):
        scratch.edit_spec("min: 1", "min: 0")
        scratch.edit_kernel("def pick", f"# {'x' * 560}\ndef other")
    before = contents(scratch.root)
    run = [sys.executable, "-c", WITH_A_FULL_DISK, *command.split()]
    done = subprocess.run(run, capture_output=True, text=True)
    assert done.returncode == 2
    assert "error: cannot write " in done.stderr and ": File too large" in done.stderr
    assert contents(scratch.root) == before


def test_several_runs_of_generate_at_once_all_succeed(scratch, opspec):
    runs = [subprocess.Popen([sys.executable, "-m", "opspec", "generate"]) for _ in range(4)]
    assert [run.wait() for run in runs] == [0] * 4
    assert opspec("generate", "--check").status == 0


def test_a_link_stays_a_link_and_a_file_keeps_its_permissions(tmp_path):
    from opspec._base.files import write_file

    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    write_file(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )
