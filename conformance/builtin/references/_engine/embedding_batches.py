"""Valid and refused batches for each enqueue op."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from opspec.conformance.builtin.references._engine import embedding_config as configs
from opspec.conformance.builtin.references._engine.embedding_bags import samples_of
from opspec.conformance.tensors import Array

_PLACES = {
    "ragged": "sample_splits",
    "sparse": "sample_indices",
    "arbitrary": "sample_indices_or_row_splits",
}
_OTHER_WIDTH = {"int32": "int64", "int64": "int32", "float32": "float64", "float64": "float32"}


def _form(op: str) -> str:
    return op.partition("embedding_")[2].partition("_")[0]


class Batches:
    def __init__(self, rng: random.Random, config: bytes) -> None:
        self.rng, self.config = rng, config

    def _inputs(self) -> list[tuple[int, int, int, int]]:
        """Each input's table, samples, sequence length and number of features."""
        rng, config, inputs = self.rng, configs.read(self.config), []
        for table, shape, _ in config.feature_descriptor:
            length, repeats = rng.choice([(0, 1), (0, 1), (shape[-1], 1), (0, shape[-1])])
            inputs.append((table, math.prod(shape) // (length or 1), length, repeats))
        for table, left in enumerate(configs.table_slots(self.config)):
            while left:
                length = rng.choice([0, rng.randint(1, left)])
                repeats = rng.randint(1, left // (length or 1))
                left -= repeats * (length or 1)
                samples = config.batch_size_per_tensor_core * repeats
                inputs.insert(rng.randint(0, len(inputs)), (table, samples, length, repeats))
        return inputs

    def _ids(self, table: int, count: int) -> list[int]:
        rows = range(configs.vocabulary_sizes(self.config)[table])
        return self.rng.choices(self.rng.choices(rows, k=4), k=count)

    def _weights(self, count: int) -> list[float]:
        rng = self.rng
        cancelling = [rng.choice([1.0, -1.0, -1.0, 0.0, 2.0]) for _ in range(count)]
        positive = [float(np.float32(rng.uniform(0.1, 2))) for _ in range(count)]
        return rng.choice([[], cancelling, positive])

    def _places(self, form: str, shape: list[int], counts: list[int]) -> tuple[Any, int]:
        """Return what places some ids among samples of this shape, and the number of those ids."""
        rng, samples = self.rng, math.prod(shape)
        if form == "dense":
            return [], samples
        splits = np.cumsum([0, *(rng.choice(counts) for _ in range(samples))])
        if form == "ragged":
            return splits, splits[-1]
        owners = samples_of(splits)
        steps = np.arange(len(owners)) - splits[owners]
        columns = [*np.unravel_index(owners, shape), steps]
        indices = owners if form == "samples" else np.stack(columns, 1)
        return indices[rng.sample(range(len(owners)), len(owners))], splits[-1]

    def _any_form(self, shape: list[int]) -> tuple[str, list[int]]:
        rows = [math.prod(shape)]
        # Sparse indices may run past the last of several axes.
        longer = [*shape[:-1], shape[-1] + (len(shape) > 1)]
        forms = [("dense", rows), ("ragged", rows), ("ragged", shape[:-1] or [1])]
        return self.rng.choice([*forms, ("pairs", rows), ("pairs", longer)])

    def drawn(self, op: str, mode: str) -> dict[str, Any]:
        """Return the arguments of a valid call, but for its core."""
        rng, form, optional = self.rng, _form(op), dict[str, Any]()
        if form == "integer":
            sizes = enumerate(configs.table_rows(self.config))
            batch = tuple(np.array(self._ids(*each), np.int32) for each in sizes)
            return {"batch": batch, "mode_override": mode}
        if form == "arbitrary":
            tables = configs.output_tables(self.config)
            forms = [self._any_form(list(s[:-1])) for s in configs.activation_shapes(self.config)]
        else:
            tables, samples, lengths, repeats = zip(*self._inputs(), strict=True)
            names = ["dense", *(["ragged"] if form == "ragged" else ["samples", "pairs"]) * 3]
            forms = [(rng.choice(names), [count]) for count in samples]
            optional = {"table_ids": tables}
            optional |= {"max_sequence_lengths": lengths} if any(lengths) else {}
            optional |= {"num_features": repeats} if max(repeats) > 1 else {}
        if rng.random() < 0.8:
            count = len(configs.vocabulary_sizes(self.config))
            optional["combiners"] = tuple(rng.choices(["sum", "mean", "sqrtn"], k=count))
        # Now and then no ids at all, or more than the least padding holds and than a kernel sums at once.
        counts = rng.choice([[0, 0, 1, 2, 2, 3, 5]] * 14 + [[0], [0, 1, 600]])
        places, sizes = zip(*(self._places(*each, counts) for each in forms), strict=True)
        ids = list(map(self._ids, tables, sizes))
        integers = [rng.choice([np.int32, np.int64]) for _ in range(2)]
        floating = rng.choice([np.float32, np.float64])
        return optional | {
            _PLACES[form]: tuple(np.array(each, integers[0]) for each in places),
            "embedding_indices": tuple(np.array(each, integers[1]) for each in ids),
            "aggregation_weights": tuple(np.array(self._weights(len(e)), floating) for e in ids),
            "mode_override": mode,
        }

    def refused(self, op: str) -> Iterator[dict[str, Any]]:
        """Yield calls that break the rules that no small change to a valid call would."""
        batch, form = self.drawn(op, "train"), _form(op)
        batch["device_ordinal"] = 0
        yield batch | {"device_ordinal": 2}
        if form == "integer":
            yield batch | {"batch": batch["batch"] * 2}
            return
        names = _PLACES[form], "embedding_indices", "aggregation_weights"
        for name in names if len(batch[names[0]]) > 1 else ():
            *same, last = batch[name]
            yield batch | {name: (*same, last.astype(_OTHER_WIDTH[last.dtype.name]))}
        yield batch | {"combiners": ("sum",) * 3}
        if form == "arbitrary":
            yield batch | {name: batch[name] * 2 for name in names}
        else:
            tables = batch["table_ids"]
            yield from (batch | {"table_ids": (t, *tables[1:])} for t in (2, 1 - tables[0]))
            yield batch | {"max_sequence_lengths": (7,) * len(tables)}
            yield batch | {"max_sequence_lengths": (0,) * (len(tables) + 1)}
            for counts in ((1,) * (len(tables) + 1), (0,) * len(tables), 1):
                yield batch | {"num_features": counts}
        for first in self._refused_inputs(form, batch):
            arrays: dict[str, Array] = {
                name: np.array(values, batch[name][0].dtype)
                for name, values in zip(names, (*first, []), strict=True)
            }
            yield batch | {name: (array, *batch[name][1:]) for name, array in arrays.items()}

    def _refused_inputs(self, form: str, batch: dict[str, Any]) -> Iterator[tuple[Any, list[int]]]:
        """Yield places and ids for the first input."""
        table, shape = batch.get("table_ids", [0])[0], configs.activation_shapes(self.config)[0]
        samples = math.prod(shape[:-1]) // max(batch.get("max_sequence_lengths", [1])[0], 1)
        if form != "arbitrary" and not configs.feature_tables(self.config):
            samples = configs.batch_size(self.config) * batch.get("num_features", [1])[0]
        rows = configs.vocabulary_sizes(self.config)[table]
        yield [], [0] * (samples - 1) + [self.rng.choice([-1, rows, 2**31 - 1])]
        yield [], [0] * (samples + 1)
        if form != "sparse":
            yield [1] * (samples + 1), [0]
            yield [0, 2] + [1] * (samples - 1), [0]
            yield [0] * (samples + 1), [0]
            yield from (([0] * count, []) for count in (1, samples + 2))
        if form != "ragged":
            yield from (([index], [0]) for index in ([samples, 0], [0, -1], [0] * 5, [0]))
            yield [[0, 0]], [0] * (samples + 1)
        if form == "sparse":
            yield [samples], [0]
