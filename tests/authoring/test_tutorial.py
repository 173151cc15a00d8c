"""Follows the manual's tutorial word for word, with opspec installed from a wheel."""

import os
import re
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_a_newcomer_gets_an_op_conforming_and_documented(checkout, wheel, tmp_path):
    installed, folder = tmp_path / "installed", tmp_path / "an empty folder"
    folder.mkdir()
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", installed, wheel],
        check=True,
    )
    paths = {
        "PATH": f"{installed / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(installed),
    }

    def run(command):
        return subprocess.run(
            command, cwd=folder, env=os.environ | paths, capture_output=True, text=True
        )

    assert run(
        [sys.executable, "-c", "import opspec.codegen as c; print(c.__file__)"]
    ).stdout.startswith(str(installed))
    page, said = (checkout / "docs/your-own-op.md").read_text(), {}
    for path, language, block in re.findall(
        r"(?:Save this as `(\S+)`:\s+)?```(\w+)\n(.*?)```", page, re.DOTALL
    ):
        if path:
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(block)
            continue
        commands = (
            map(str.split, block.splitlines())
            if language == "sh"
            else [[sys.executable, "-c", block]]
        )
        for command in commands:
            done = run(command)
            assert done.returncode == 0, (command, done.stdout, done.stderr)
            said[command[1]] = done.stdout

    for op in ("scale_rows", "shift"):
        assert re.search(
            rf"^{op}( +pass \d+(, \d+ unchecked)?){{4}} ", said["conform"], re.MULTILINE
        )
    assert 'id="shift-fits"' in (folder / "build/site/ops/shift.html").read_text()
