"""The commands and their flags. Each names its handler as `module:function` of this package."""

from __future__ import annotations

import argparse
import math
import re
from pathlib import Path
from typing import Any

from opspec import __version__
from opspec._base import dtypes
from opspec.conformance.accuracy import arithmetic


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError("expected I/N with I from 1 to N, such as 1/4")
    return int(found[1]), int(found[2])


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text) or not int(text):
        raise argparse.ArgumentTypeError("expected a number from 1 to 9999")
    return int(text)


def _target(text: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*(:\w+(\.\w+)*)?", text) or text.endswith(".py"):
        raise argparse.ArgumentTypeError(
            "expected a module or module:function, such as mykernels or mykernels:segment_sum"
        )
    return text


def _address(text: str) -> str:
    found = re.fullmatch(r"(?:(?:tcp|tls|wss?)://)?(?:[\w.-]+|\[[\w:.%]+\]):([0-9]{1,5})", text)
    if not found or not 0 < int(found[1]) < 65536:
        raise argparse.ArgumentTypeError(
            "expected a Dask scheduler's host and port, such as tcp://127.0.0.1:8786"
        )
    return text


def _path(text: str) -> Path:
    from opspec._base.files import local_path  # Help does not need it.

    try:
        return local_path(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86400:
        raise argparse.ArgumentTypeError("expected seconds above 0, and at most 86400")
    return seconds


def _add_ops(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--op", action="append", default=[], metavar="NAME", help="only this op; repeatable"
    )


def _add_backends(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        action="append",
        default=[],
        metavar="NAME",
        help="only this backend; repeatable",
    )


def _add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="seed of the generated cases (0)"
    )


def _add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=60,
        metavar="SECONDS",
        help="when a call of a kernel or a reference counts as hung (60)",
    )


def _add_allowances(parser: argparse.ArgumentParser, level: str) -> None:
    parser.add_argument(
        "--intermediates",
        choices=dtypes.LEVELS,
        help=f"what a step may round to, where bounds are derived ({level})",
    )
    parser.add_argument(
        "--arithmetic",
        action="append",
        default=[],
        choices=arithmetic.NAMES,
        metavar="NAME",
        help=f"what the hardware may do, where bounds are derived: {', '.join(arithmetic.NAMES)}; repeatable",
    )


def _add_selection(parser: argparse.ArgumentParser) -> None:
    _add_ops(parser)
    _add_seed(parser)
    _add_backends(parser)
    parser.add_argument(
        "--mode", action="append", default=[], metavar="NAME", help="only this mode; repeatable"
    )
    parser.add_argument("--case", metavar="ID", help="only the case with this id")
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="EXPR",
        help="draw only calls that meet this expression of the rule language; repeatable",
    )
    parser.add_argument("--finite", action="store_true", help="draw only finite inputs")
    _add_allowances(parser, dtypes.DEFAULT_LEVEL)
    parser.add_argument(
        "--impl",
        type=_target,
        metavar="MODULE[:FUNCTION]",
        help="check the functions that a module declares, or one function, in place of the bindings",
    )
    parser.add_argument(
        "--device", default="cpu", metavar="NAME", help="the device to run on (cpu)"
    )
    _add_timeout(parser)


def _add_report_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--verbose",
        action="store_true",
        help="print a row for each op, the sizes reached and every note",
    )
    parser.add_argument("--json", type=_path, metavar="FILE", help="write the report as JSON")
    parser.add_argument("--junit", type=_path, metavar="FILE", help="write the report as JUnit XML")


def _command(parent: Any, name: str, handler: str, summary: str) -> argparse.ArgumentParser:
    added: argparse.ArgumentParser = parent.add_parser(
        name, help=summary, description=summary, allow_abbrev=False
    )
    added.set_defaults(handler=handler)
    return added


def _add_spec_commands(commands: Any) -> None:
    init = _command(commands, "init", "authoring:init", "start a project with one working op")
    init.add_argument(
        "folder", type=_path, nargs="?", default=Path(), metavar="DIR", help="where (here)"
    )
    init.add_argument(
        "--package", metavar="NAME", help="the import name of its ops (from the project's name)"
    )
    init.add_argument(
        "--backend",
        action="append",
        default=[],
        metavar="NAME",
        help="a backend for it; repeatable (numpy, jax and tensorflow)",
    )
    drafts = _command(
        commands, "import", "authoring:import_ops", "draft specs from a framework's op registry"
    )
    drafts.add_argument("framework", choices=("tensorflow",))
    drafts.add_argument("names", nargs="+", metavar="OpName")
    drafts.add_argument(
        "--family",
        default="imported",
        metavar="NAME",
        help="their folder among the specs (imported)",
    )
    _add_ops(
        _command(
            commands,
            "scaffold",
            "authoring:scaffold",
            "add skeletons for the references and kernels that are missing",
        )
    )
    _command(commands, "schema", "authoring:schema", "print the JSON Schema of specs, for editors")
    diff = _command(
        commands, "diff", "authoring:diff", "fail if the specs break what a git revision promised"
    )
    diff.add_argument("revision", metavar="REV")
    diff.add_argument(
        "--release",
        metavar="VERSION",
        help="the version that these specs will have (the project's)",
    )

    _command(commands, "check", "specs:check", "report every mistake in the specs")
    generate = _command(commands, "generate", "specs:generate", "write the bindings")
    generate.add_argument(
        "--check", action="store_true", help="write nothing; show a diff and fail if they are stale"
    )


def _add_suite_commands(commands: Any) -> None:
    conform = _command(commands, "conform", "suite:conform", "run the conformance suite")
    _add_selection(conform)
    conform.add_argument(
        "--profile",
        choices=("smoke", "quick", "full"),
        default="quick",
        help="how many cases (quick)",
    )
    conform.add_argument(
        "--no-golden",
        action="store_true",
        help="generated cases only: no golden vectors or examples",
    )
    conform.add_argument(
        "--shard", type=_shard, default=(1, 1), metavar="I/N", help="run one of N parts"
    )
    conform.add_argument(
        "--jobs",
        type=_count,
        metavar="N",
        help="ops to check at once (on the CPU, the cores that it may use, up to 8; on a cluster, its threads)",
    )
    conform.add_argument(
        "--scheduler", type=_address, metavar="ADDRESS", help="check the ops on this Dask cluster"
    )
    conform.add_argument(
        "--no-cache",
        action="store_true",
        help="neither read nor keep cases, expected results and compiled programs",
    )
    conform.add_argument(
        "--changed",
        metavar="REV",
        help="only the ops that a change since this git revision can affect",
    )
    _add_report_files(conform)
    merge = _command(commands, "merge", "suite:merge", "join the JSON reports of a run's shards")
    merge.add_argument("reports", type=_path, nargs="+", metavar="REPORT")
    _add_report_files(merge)
    limitations = _command(
        commands, "limitations", "suite:limitations", "draft a limitation for each failure"
    )
    limitations.add_argument("report", type=_path, metavar="REPORT", help="a report from --json")

    mutate = _command(
        commands,
        "mutate",
        "suite:mutate",
        "plant faults in the NumPy code and list those that the suite misses",
    )
    _add_ops(mutate)
    _add_seed(mutate)
    _add_timeout(mutate)
    mutate.add_argument(
        "--sample", type=_count, metavar="N", help="try only N mutants, which the seed chooses"
    )
    mutate.add_argument(
        "--min-score",
        type=float,
        default=95,
        metavar="PERCENT",
        help="fail below this share killed (95)",
    )


def _add_golden_commands(commands: Any) -> None:
    golden = _command(
        commands, "golden", "golden:verify", "verify, record, freeze or pin golden vectors"
    )
    # An action's own --op would overwrite what was given before the action's name.
    golden.add_argument(
        "--op",
        dest="earlier_ops",
        action="append",
        default=[],
        metavar="NAME",
        help="only this op; repeatable",
    )
    golden.set_defaults(op=[], timeout=60)
    actions = golden.add_subparsers(metavar="ACTION")
    verify = _command(
        actions, "verify", "golden:verify", "check the vectors against the reference (the default)"
    )
    record = _command(actions, "record", "golden:record", "record vectors by running outside ops")
    record.add_argument(
        "--python",
        metavar="PATH",
        help="the interpreter for outside ops that need another environment",
    )
    freeze = _command(
        actions,
        "freeze",
        "golden:freeze",
        "store small generated cases with the reference's results",
    )
    freeze.add_argument(
        "--count", type=int, default=30, metavar="N", help="vectors for each op (30)"
    )
    _add_seed(freeze)
    for action in (verify, record, freeze):
        _add_ops(action)
        _add_timeout(action)
    for writer in (record, freeze):
        writer.add_argument(
            "--overwrite", action="store_true", help="replace stored vectors that would change"
        )
    _add_selection(
        _command(
            actions, "pin", "golden:pin", "store a case, shrunk if it fails, as a golden vector"
        )
    )


def _add_runtime_cases(parser: argparse.ArgumentParser, profile: str) -> None:
    _add_ops(parser)
    parser.add_argument(
        "--family",
        action="append",
        default=[],
        metavar="NAME",
        help="only this family of ops; repeatable",
    )
    parser.add_argument(
        "--profile",
        choices=("smoke", "quick", "full"),
        default=profile,
        help=f"how many cases ({profile})",
    )
    _add_seed(parser)
    parser.add_argument("--case", metavar="ID", help="only the case with this id")
    _add_timeout(parser)
    parser.add_argument(
        "--jobs",
        type=_count,
        metavar="N",
        help="ops to check at once (on the CPU, the cores that it may use, up to 8)",
    )
    parser.add_argument(
        "--no-cache", action="store_true", help="neither read nor keep cases and expected results"
    )


def _add_runtime_commands(commands: Any) -> None:
    test = _command(
        commands,
        "test-backend",
        "runtimes:test_backend",
        "check an ONNX backend, a PyTorch device or a torch.compile backend",
    )
    test.add_argument(
        "--onnx",
        type=_target,
        metavar="MODULE[:CLASS]",
        help="a module or class with ONNX's Backend interface; or onnxruntime, openvino or onnx.reference",
    )
    test.add_argument("--onnx-device", metavar="NAME", help="the device to ask it for (CPU)")
    test.add_argument(
        "--torch-device", metavar="NAME", help="run PyTorch's operators on this device, such as mps"
    )
    test.add_argument(
        "--torch-compile",
        metavar="BACKEND",
        help="run them under this backend of torch.compile: its name, or MODULE:FUNCTION",
    )
    test.add_argument(
        "--torch-import",
        action="append",
        default=[],
        type=_target,
        metavar="MODULE",
        help="a plug-in to import first, which registers the device or the backend; repeatable",
    )
    _add_runtime_cases(test, "quick")
    _add_allowances(test, dtypes.STORAGE_LEVEL)
    test.add_argument("--limitations", type=_path, metavar="FILE", help="a file of known faults")
    _add_report_files(test)

    scoreboard = _command(
        commands,
        "scoreboard",
        "runtimes:scoreboard",
        "score the ONNX runtimes and the frameworks' own ops",
    )
    scoreboard.add_argument(
        "--runtime",
        action="append",
        default=[],
        metavar="NAME",
        help="only this runtime; repeatable",
    )
    _add_runtime_cases(scoreboard, "smoke")
    scoreboard.add_argument(
        "--out",
        type=_path,
        metavar="DIR",
        help="merge the results into this folder's, a file for each family",
    )
    scoreboard.add_argument(
        "--verbose", action="store_true", help="print each script and every note"
    )


def _add_other_commands(commands: Any) -> None:
    audit = _command(
        commands, "audit", "audit:audit", "list where the frameworks' own ops differ from the specs"
    )
    _add_ops(audit)
    _add_seed(audit)
    _add_timeout(audit)
    _add_backends(audit)
    audit.add_argument("--json", type=_path, metavar="FILE", help="write the findings as JSON")

    tpu = _command(
        commands, "tpu", "tpu:tpu", "compile the ops with the TPU's compiler, without a TPU"
    )
    _add_ops(tpu)
    tpu.add_argument(
        "--topology",
        action="append",
        default=[],
        metavar="NAME",
        help="a generation or a slice, such as v5e or v5e:4x4; repeatable (v4, v5e, v5p and v6e)",
    )
    tpu.add_argument(
        "--arg",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="ask whether a call of your own fits, as in --arg 'ids=int32[4096,26]'; repeatable",
    )
    tpu.add_argument(
        "--profile",
        choices=("quick", "full"),
        default="full",
        help="one call of each op, or all its dtypes (full)",
    )
    tpu.add_argument(
        "--json", type=_path, metavar="FILE", help="write every program's figures as JSON"
    )

    docs = _command(commands, "docs", "site:docs", "build the documentation site")
    docs.add_argument(
        "--out",
        type=_path,
        default=Path("build/site"),
        metavar="DIR",
        help="where to build it (build/site)",
    )
    docs.add_argument(
        "--report",
        type=_path,
        action="append",
        default=[],
        metavar="FILE",
        help="a JSON report for the scoreboard; repeatable",
    )
    docs.add_argument(
        "--audit", type=_path, metavar="FILE", help="a JSON audit for the porting guide"
    )
    docs.add_argument(
        "--runtimes", type=_path, metavar="DIR", help="the folder from 'opspec scoreboard --out'"
    )
    docs.add_argument(
        "--tpu", type=_path, metavar="FILE", help="JSON from 'opspec tpu', for the scoreboard"
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opspec",
        description="Compile op specs to bindings, and check every backend against them.",
        epilog="Exit status: 0 all is well, 1 the specs or a backend failed a check, 2 the call was wrong.",
    )
    parser.add_argument("--version", action="version", version=f"opspec {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_spec_commands(commands)
    _add_suite_commands(commands)
    _add_golden_commands(commands)
    _add_runtime_commands(commands)
    _add_other_commands(commands)
    return parser
