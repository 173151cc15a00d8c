"""How long opspec's own commands take, as whole processes."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.results import table

_CHECKOUT = Path(__file__).parent.parent
_SETTINGS = '[tool.opspec]\nformat = 1\npackage = "timed"\n'


def _seconds(folder: Path, *arguments: str, repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        shutil.rmtree(folder / "timed", ignore_errors=True)
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "opspec", *arguments],
            cwd=folder,
            check=True,
            capture_output=True,
        )
        times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2]


def _copies(folder: Path, count: int) -> None:
    """Specs like `resource_gather`'s, 20 to a family."""
    spec = (_CHECKOUT / "specs/gather/resource_gather.yaml").read_text()
    shutil.rmtree(folder / "specs")
    for number in range(count):
        path = folder / f"specs/family{number // 20}/op{number}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(spec.replace("op: resource_gather", f"op: op{number}"))


def _rows(folder: Path, profiles: list[str]) -> Iterator[tuple[str, str, float]]:
    yield "`opspec --help`", "0.3 s", _seconds(folder, "--help", repeats=5)
    for profile in profiles:
        target = {"quick": "300 s", "full": "1,200 s"}[profile]
        yield (
            f"`opspec conform --profile {profile}`",
            target,
            _seconds(folder, "conform", "--no-cache", "--profile", profile),
        )
    (folder / "pyproject.toml").write_text(_SETTINGS)
    shutil.copytree(_CHECKOUT / "specs", folder / "specs")
    yield "`opspec generate`, the built-in ops", "1 s", _seconds(folder, "generate", repeats=5)
    for count, target in ((1000, "5 s"), (10_000, "linear")):
        _copies(folder, count)
        yield f"`opspec generate`, {count:,} specs", target, _seconds(folder, "generate")


def time_commands(profiles: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            [name, target, f"{seconds:.2f} s"]
            for name, target, seconds in _rows(Path(folder), profiles)
        ]
    return table([["Command", "Target", "Takes"], *rows], 1)
