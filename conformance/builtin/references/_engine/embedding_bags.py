"""The reference's form of an enqueued input: ids in bags, each of which gives a row of activations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from opspec.conformance.accuracy.intervals.array import exact_value
from opspec.conformance.tensors import Array


@dataclass(frozen=True)
class Bags:
    """One input's ids. A bag is those that are combined into one row of a tensor of activations."""

    output: int
    table: int
    #: Each bag's row of the output.
    rows: Array
    #: For each id: its bag, the id itself, and its weight in a column.
    owners: Array
    ids: Array
    weights: Array
    combiner: str

    def totals(self, terms: Array) -> Array:
        sums = np.zeros((len(self.rows), terms.shape[1]))
        np.add.at(sums, self.owners, terms)
        return sums

    def divided(self, values: Array) -> Array:
        """Divide a row for each bag by the bag's denominator, or give zeros where that is 0."""
        if self.combiner == "sum":
            return values
        is_mean = self.combiner == "mean"
        total = self.totals(self.weights if is_mean else self.weights**2)
        return np.where(exact_value(total) == 0, 0, values / (total if is_mean else np.sqrt(total)))


def samples_of(splits: Array) -> Array:
    """Return each id's sample. Empty splits give an empty result."""
    counts = np.diff(np.asarray(splits, int))
    return np.repeat(np.arange(len(counts)), counts)


def bags_of(
    output: int,
    table: int,
    rows: Array,
    combiners: tuple[str, ...],
    indices: Array,
    ids: Array,
    weights: Array,
    length: int,
) -> Bags:
    """`indices` has each id's sample, or its sample and step. Without any, each id is a sample."""
    ids, combiner = np.asarray(ids, int), combiners[table] if combiners else "sum"
    indices = np.asarray(indices if len(indices) else range(len(ids)), int)
    owners = indices[:, 0] if indices.ndim == 2 else indices
    if length:  # Each of a sample's first ids is a bag of its own.
        earlier = np.tril(owners[:, None] == owners, -1).sum(1)
        steps = indices[:, 1] if indices.ndim == 2 else earlier
        owners, ids = (each[steps < length] for each in (owners * length + steps, ids))
        combiner = "sum"
    if length or not len(weights):
        weights = np.ones(len(ids))
    return Bags(output, table, rows, owners, ids, weights[:, None], combiner)
