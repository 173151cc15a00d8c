"""Recorders for embedding lookups."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from opspec.conformance.cases import Case
from opspec.conformance.recorders._contrib import contrib_lookup
from opspec.conformance.recording import Bench, Recording


def _sharded(sizes: tuple[int, ...], ids: Any, **attrs: Any) -> dict[str, Any]:
    params = tuple(
        np.arange(size * 2, dtype=np.float32).reshape(size, 2) + 100 * n
        for n, size in enumerate(sizes)
    )
    return {"params": params, "ids": np.asarray(ids, getattr(ids, "dtype", np.int32)), **attrs}


def _runs_on_tensorflow_1(case: Case) -> bool:
    return "empty" not in case.kinds and case.dtypes.isdisjoint(
        {"bfloat16", "complex64", "complex128", "uint32", "uint64"}
    )


def embedding_lookup_unique(bench: Bench) -> Iterator[Recording]:
    with contrib_lookup(bench.python) as contrib:
        yield from bench.sample("sampled", contrib, 22, _runs_on_tensorflow_1)
        for strategy in ("mod", "div"):
            yield Recording(
                f"{strategy}, uneven shards",
                contrib,
                _sharded((3, 2, 2), range(7), partition_strategy=strategy),
            )
            yield Recording(
                f"{strategy}, id too high",
                contrib,
                _sharded((2, 2), [1, 4], partition_strategy=strategy),
            )
            yield Recording(
                f"{strategy}, id negative",
                contrib,
                _sharded((2, 2), [-1], partition_strategy=strategy),
            )
        yield Recording("fewer rows than shards", contrib, _sharded((1, 1, 0), [1, 0, 1]))
        yield Recording("ids of rank 3", contrib, _sharded((2, 2), [[[3, 0]], [[3, 3]]]))
        yield Recording("scalar id", contrib, _sharded((3,), 2))
        yield Recording("no ids", contrib, _sharded((2, 1), []))
        yield Recording(
            "one shard ignores the strategy",
            contrib,
            _sharded((3,), [2], partition_strategy="other"),
        )
        yield Recording(
            "unknown strategy", contrib, _sharded((2, 1), [2], partition_strategy="other")
        )
        yield Recording("no shards", contrib, _sharded((), [0]))
        yield Recording("id past 32 bits", contrib, _sharded((3,), np.array([2**32 + 1])))
        yield Recording(
            "shards of 1 and 4 rows",
            contrib,
            _sharded((1, 4), [1, 3]),
            "Shard sizes must follow the partition.",
        )
