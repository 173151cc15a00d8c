"""Finds the project that a command acts on."""

from __future__ import annotations

import sys

from opspec.codegen.project import Project, find_project


def project_here() -> Project:
    """Return the nearest project, or say that there is none and return the built-in ops."""
    project = find_project()
    if project.root is None:
        note = (
            "no pyproject.toml here or above has [tool.opspec], so this is about the built-in ops"
        )
        print(f"opspec: {note}", file=sys.stderr)
    return project
