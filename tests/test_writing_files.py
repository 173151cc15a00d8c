"""A full disk or a second run leaves every file whole, and the message names the file."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from opspec._base.diagnostics import UsageError
from opspec._base.files import replacing, sole_writer, write_file, write_files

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
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    write_file(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def mode_of(path):
    return path.stat().st_mode & 0o777


def save(path, content=b"new"):
    with replacing(path) as file:
        file.write(content)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o666])
@pytest.mark.parametrize("write", [save, lambda path: write_file(path, "new")])
def test_a_staged_file_is_never_more_open_than_the_one_it_replaces(
    write, mode, tmp_path, monkeypatch
):
    (path := tmp_path / "file").touch()
    path.chmod(mode)
    seen, fchmod = [], os.fchmod

    def noting(descriptor, wanted):
        seen.append(os.fstat(descriptor))
        fchmod(descriptor, wanted)

    monkeypatch.setattr(os, "fchmod", noting)
    write(path)
    (first,) = (each for each in seen if each.st_ino == path.stat().st_ino)
    assert (first.st_size, first.st_mode & 0o077) == (0, 0)
    assert (mode_of(path), contents(tmp_path)) == (mode, {path: b"new"})


def test_a_new_file_has_the_usual_permissions(tmp_path):
    save(tmp_path / "new")
    (tmp_path / "plain").touch()
    assert mode_of(tmp_path / "new") == mode_of(tmp_path / "plain")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_keeps_its_group_or_else_the_group_loses_its_access(tmp_path, monkeypatch):
    (path := tmp_path / "file").touch(0o640)
    os.chown(path, 123, 456)
    save(path)
    assert (path.stat().st_uid, path.stat().st_gid, mode_of(path)) == (123, 456, 0o640)
    monkeypatch.setattr(os, "fchown", lambda *_: None)
    save(path)
    assert mode_of(path) == 0o600


PAUSED_WHILE_WRITING = """
import pathlib, sys
from opspec._base.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"paused")
    print(file.flush(), flush=True)
    input()
"""


def test_the_next_write_removes_what_a_killed_one_left_and_spares_a_live_one(tmp_path):
    def paused(name):
        command = [sys.executable, "-c", PAUSED_WHILE_WRITING, tmp_path / name]
        run = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        run.stdout.readline()
        return run

    with paused("live") as live:
        its_files = set(tmp_path.iterdir())
        with paused("killed") as killed:
            killed.kill()
        assert set(tmp_path.iterdir()) > its_files
        save(tmp_path / "next")
        assert set(tmp_path.iterdir()) == its_files | {tmp_path / "next"}
        live.communicate(b"\n")
    assert contents(tmp_path) == {tmp_path / "live": b"paused", tmp_path / "next": b"new"}


def test_many_writes_at_once_all_succeed(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save, [tmp_path / "file"] * 200))
    assert contents(tmp_path) == {tmp_path / "file": b"new"}


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "new/file"):
        raise KeyboardInterrupt
    assert not contents(tmp_path)


def test_a_url_is_not_taken_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="is a URL"):
        write_files({Path("file"): "", Path("gs://bucket/report.json"): ""})
    assert not contents(tmp_path)


def test_writers_take_turns_and_leave_no_lock_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    inside = []

    def take_turn(number):
        with sole_writer(tmp_path / "generated"):
            inside.append(number)
            time.sleep(0.005)
            assert inside == [number]
            inside.clear()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(take_turn, range(40)))
    assert not contents(tmp_path)
