"""Runs every workload beside its peers, and prints ratios, times and peak memory as Markdown."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from opspec.runtimes.jax._description import WITHOUT_TPU

# Before the frameworks load. OpenBLAS should choose its own kernels, and PyTorch's idle threads must
# not spin while another candidate runs.
os.environ.update(
    WITHOUT_TPU, TF_CPP_MIN_LOG_LEVEL="3", OMP_WAIT_POLICY="PASSIVE", KERAS_BACKEND="tensorflow"
)
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(_name, None)

VARIANTS = {
    "as stated": (1, "zipf"),
    "tenth": (0.1, "zipf"),
    "tenfold": (10, "zipf"),
    "uniform": (1, "uniform"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "only",
        nargs="*",
        help="words that a workload's name must have one of; also 'limits', 'exchange' and 'commands'",
    )
    parser.add_argument(
        "--variant", action="append", choices=VARIANTS, help="only this one; repeats"
    )
    parser.add_argument(
        "--conform",
        action="append",
        choices=("quick", "full"),
        default=[],
        help="time the suite too",
    )
    parser.add_argument(
        "--plain-allocator", action="store_true", help="leave glibc as users have it"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios there")
    arguments = parser.parse_args()

    from benchmarks.measuring import Contest, keep_freed_memory, measure

    if not arguments.plain_allocator:
        keep_freed_memory()
    from benchmarks import (
        calls,
        core,
        engine,
        limits,
        on_torch,
        results,
        tools,
        transformer,
        workloads,
    )
    from benchmarks.inputs import Variant

    def is_selected(name: str) -> bool:
        return any(word in name for word in arguments.only or [""])

    scaled: dict[str, Callable[[Variant], Contest]] = {
        **{
            f"`ctc_unique_labels`, {n:,} classes": partial(workloads.ctc_unique_labels, alphabet=n)
            for n in (30, 5000)
        },
        "`embedding_lookup_unique`": partial(workloads.embedding_lookup_unique, shards=1),
        "`embedding_lookup_unique`, 8 shards": partial(workloads.embedding_lookup_unique, shards=8),
        "`embedding_lookup_ragged`": workloads.embedding_lookup_ragged,
        "`unique`": workloads.unique,
        **{
            f"`ctc_loss`, {n:,} classes": partial(workloads.ctc_loss, alphabet=n)
            for n in (32, 1000)
        },
        "Engine step, 50,000 rows": partial(engine.training_step, rows=50_000),
    }
    with_ids = list(scaled)
    scaled |= {
        f"PyTorch, `{op}`": partial(on_torch.beside_torch, op=op) for op in on_torch.WORKLOADS
    }
    scaled |= {
        f"Transformer, `{op}`": partial(transformer.with_gradients, op=op)
        for op in transformer.PEERS
    }
    scaled |= {f"Core, `{op}`": partial(core.with_gradients, op=op) for op in core.WORKLOADS}
    fixed: dict[str, Callable[[Variant], Contest]] = {
        "Engine step, 500,000 rows": partial(engine.training_step, rows=500_000),
        "Transformer, `attention` in a window": transformer.in_a_window,
        "Tiny eager `gather`": calls.tiny_gather,
        "Core, tiny eager `add`": calls.tiny_add,
        "Core, ResNet-18": core.resnet,
    }
    variants, found = arguments.variant or list(VARIANTS), []
    for name in filter(is_selected, scaled | fixed):
        found.append(result := results.Result(name))
        own = [each for each in variants if each != "uniform" or name in with_ids]
        for variant in own if name in scaled else [results.BASE]:
            print(f"{name}, {variant}", file=sys.stderr)
            contest = (scaled | fixed)[name](Variant(*VARIANTS[variant]))
            result.targets, result.variants[variant] = contest.targets, measure(contest)
            del contest
    if found:
        print(
            results.ratios(found, variants),
            results.details(found, variants),
            sep="\n\n",
            flush=True,
        )
    if arguments.chart:
        results.draw_chart(found, arguments.chart)
    if is_selected("limits"):
        print(f"\n{limits.measure_limits()}", flush=True)
    if is_selected("commands"):
        print(f"\n{tools.time_commands(arguments.conform)}", flush=True)
    if is_selected("exchange"):  # It needs 8 virtual devices, and so a process of its own.
        subprocess.run([sys.executable, "-m", "benchmarks.exchange"], check=True)


main()
