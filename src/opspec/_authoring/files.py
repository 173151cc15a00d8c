"""The two ways in which a user's own files are written. Neither replaces anything."""

from __future__ import annotations

from pathlib import Path


def create(path: Path, text: str, import_root: Path | None = None) -> bool:
    """False if the file is already there. New folders of a module below `import_root` become packages."""
    folders = path.relative_to(import_root).parents if import_root and path.suffix == ".py" else ()
    new = [
        import_root / each
        for each in folders
        if import_root and each.name and not (import_root / each).exists()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    for folder in new:
        (folder / "__init__.py").touch()
    try:
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True


def append(path: Path, text: str) -> None:
    """In the file's own line endings."""
    old = path.read_bytes()
    with path.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in old else "\n") as file:
        file.write("\n" * bool(old and not old.endswith(b"\n")) + text)
