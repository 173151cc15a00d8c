"""The `opspec` command. Each command imports what it needs only when it runs, so that help is quick."""

from __future__ import annotations

import importlib
import io
import sys
from collections.abc import Sequence

from opspec._base.diagnostics import FileErrors, UsageError
from opspec._cli.parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    module, _, function = arguments.handler.partition(":")
    try:
        return int(getattr(importlib.import_module(f"{__name__}.{module}"), function)(arguments))
    except FileErrors as errors:
        count = len(errors.diagnostics)
        print(f"{errors}\n{count} error{'s' * (count != 1)}", file=sys.stderr)
        return 1
    except (UsageError, OSError) as error:
        print(f"opspec: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
