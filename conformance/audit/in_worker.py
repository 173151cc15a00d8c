"""What the audit does in a backend's process."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import io
import pkgutil

from opspec._base.declarations import (
    Declaration,
    declarations_in,
    differences_of,
    refuse_nameless,
    with_submodules,
)
from opspec._base.diagnostics import FileErrors
from opspec.conformance.mapping_source import Mapping


def declared_in(_worker: object, module: str) -> tuple[list[Declaration], str]:
    """Return a module's or a package's declarations, and why some or all are missing, if they are."""
    try:
        imported = with_submodules(importlib.import_module(module))
    except ModuleNotFoundError as error:
        return [], str(error)
    except Exception as error:
        return [], f"cannot import {module}: {type(error).__name__}: {error}"
    found = declarations_in(*imported)
    try:
        for each in imported:
            refuse_nameless(each)
    except FileErrors as errors:
        return found, str(errors)
    return found, ""


def mapping_of(_worker: object, target: str) -> Mapping:
    module, _, name = target.partition(":")
    mapping = Mapping(inspect.getsource(importlib.import_module(module)), module, name)
    mapping.notes += [each.reason for each in differences_of(pkgutil.resolve_name(target))]
    return mapping


def printed_by(_worker: object, script: str) -> str | None:
    """Return what a script prints, or None if it raises, so that no page shows it."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            exec(script, {})
        except Exception:
            return None
    return output.getvalue().rstrip()
