"""Loans as one-byte bin indexes, in batches, so that a fit can iterate over any number of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from creditsql.stats.arrays import Array

MAX_BINS = 256
_CHUNK_SIZE = 16_384  # loans whose working arrays fit in the CPU cache


class Batch(NamedTuple):
    """Arrays whose last axis is the loan."""

    codes: Array  # bin indexes, features x loans
    target: Array
    weight: Array
    hash_byte: Array  # a pseudorandom byte derived from the loan's id


class EventCounts(NamedTuple):
    """Loans, and the sum of their targets, by bin or by score."""

    loans: Array
    events: Array

    @property
    def event_rate(self) -> float:
        return float(self.events.sum() / self.loans.sum())

    def select_bins(self, indexes: Array | slice) -> EventCounts:
        return EventCounts(self.loans[indexes], self.events[indexes])

    def merge_bins(self, new_indexes: Sequence[int] | Array, bin_count: int) -> EventCounts:
        """Sum the counts into `bin_count` bins, where bin `i` goes to `new_indexes[i]`."""
        return EventCounts(
            np.bincount(new_indexes, self.loans, bin_count), np.bincount(new_indexes, self.events, bin_count)
        )


@dataclass(frozen=True)
class BinnedRows:
    """A re-iterable sequence of batches.

    Attributes:
        sizes: The number of bins of each feature.
        read_batches: Starts a pass over all loans.
        sample: A bounded random sample of the loans.
        is_sampled: False if `sample` holds all loans.
    """

    sizes: Sequence[int]
    read_batches: Callable[[], Iterable[Batch]]
    sample: Batch
    is_sampled: bool

    @classmethod
    def from_batch(cls, sizes: Sequence[int], batch: Batch) -> BinnedRows:
        return cls(sizes, lambda: [batch], batch, is_sampled=False)

    def __iter__(self) -> Iterator[Batch]:
        return chain.from_iterable(map(split_batch, self.read_batches()))

    def select_sample(self) -> BinnedRows:
        return BinnedRows.from_batch(self.sizes, self.sample)

    def map_batches(self, transform: Callable[[Batch], Batch]) -> BinnedRows:
        """Apply `transform` to the sample at once, and to the other batches on each pass."""
        return replace(self, read_batches=lambda: map(transform, self), sample=transform(self.sample))

    def select_features(self, feature_indexes: Sequence[int]) -> BinnedRows:
        indexes = list(feature_indexes)
        if indexes == list(range(len(self.sizes))):
            return self
        selected = self.map_batches(lambda batch: batch._replace(codes=batch.codes[indexes]))
        return replace(selected, sizes=[self.sizes[index] for index in indexes])

    def concatenate_rows(self, other: BinnedRows) -> BinnedRows:
        sample = concatenate_batches([self.sample, other.sample])
        return BinnedRows(self.sizes, lambda: chain(self, other), sample, self.is_sampled or other.is_sampled)


class FeaturePairs:
    """Looks up and accumulates two features at a time, in their joint bins, which halves the work of a pass.

    With an odd number of features, the last pair has one member.
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        self._sizes = sizes
        self._pairs = list(batched(range(len(sizes)), 2, strict=False))

    def compute_indexes(self, batch: Batch) -> list[Array]:
        """Return each loan's joint bin, for each pair."""
        indexes = []
        for pair in self._pairs:
            joint_codes = batch.codes[pair[0]]
            if len(pair) == 2:
                joint_codes = joint_codes * np.uint16(self._sizes[pair[1]]) + batch.codes[pair[1]]
            indexes.append(joint_codes.astype(np.intp))
        return indexes

    def build_tables(self, values: Sequence[Array]) -> list[Array]:
        """Convert a value for each bin of each feature to their sum for each joint bin."""
        return [
            np.add.outer(values[pair[0]], values[pair[1]]).ravel() if len(pair) == 2 else values[pair[0]]
            for pair in self._pairs
        ]

    def sum_lookups(self, tables: list[Array], indexes: list[Array], totals: Array) -> Array:
        """Add each loan's entry of each table to `totals` in place, and return `totals`."""
        for table, joint_bins in zip(tables, indexes, strict=True):
            totals += table.take(joint_bins, mode="clip")  # "clip" skips a slower bounds check
        return totals

    def create_accumulators(self) -> list[Array]:
        return [np.zeros(int(np.prod([self._sizes[feature] for feature in pair]))) for pair in self._pairs]

    def accumulate_amounts(self, accumulators: list[Array], indexes: list[Array], amounts: Array) -> None:
        for accumulator, joint_bins in zip(accumulators, indexes, strict=True):
            accumulator += np.bincount(joint_bins, amounts, len(accumulator))

    def sum_by_feature(self, accumulators: list[Array]) -> list[Array]:
        """Convert sums by joint bin to sums by each feature's bin."""
        marginals = []
        for accumulator, pair in zip(accumulators, self._pairs, strict=True):
            table = accumulator.reshape(self._sizes[pair[0]], -1)
            marginals.append(table.sum(axis=1))
            if len(pair) == 2:
                marginals.append(table.sum(axis=0))
        return marginals


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    return Batch(*(np.concatenate(arrays, axis=-1) for arrays in zip(*batches, strict=True)))


def split_batch(batch: Batch) -> Iterator[Batch]:
    """Yield views of `batch` that fit in the CPU cache."""
    for start in range(0, len(batch.target), _CHUNK_SIZE):
        yield Batch(*(array[..., start : start + _CHUNK_SIZE] for array in batch))


def count_by_bin(rows: BinnedRows) -> list[EventCounts]:
    """Return the counts by bin of each feature."""
    pairs = FeaturePairs(rows.sizes)
    loans, events = pairs.create_accumulators(), pairs.create_accumulators()
    for batch in rows:
        indexes = pairs.compute_indexes(batch)
        pairs.accumulate_amounts(loans, indexes, batch.weight)
        pairs.accumulate_amounts(events, indexes, batch.weight * batch.target)
    return list(map(EventCounts, pairs.sum_by_feature(loans), pairs.sum_by_feature(events), strict=True))


def sum_bin_values(batch: Batch, values: Sequence[Array]) -> Array:
    """Return each loan's sum over the features of `values[feature][bin]`."""
    totals: Array = np.sum([table.take(codes) for table, codes in zip(values, batch.codes, strict=True)], axis=0)
    return totals


def count_by_sum(rows: BinnedRows, values: Sequence[Array]) -> tuple[Array, EventCounts]:
    """Count the loans by their sum of the integers `values[feature][bin]`.

    Returns:
        The sums that occur, in increasing order, and the counts of each.
    """
    min_sum = sum(int(table.min()) for table in values)
    size = sum(int(table.max()) for table in values) - min_sum + 1
    pairs = FeaturePairs(rows.sizes)
    tables = pairs.build_tables([table.astype(np.intp) for table in values])
    loans, events = np.zeros(size), np.zeros(size)
    for batch in rows:
        offsets = pairs.sum_lookups(tables, pairs.compute_indexes(batch), np.full(len(batch.target), -min_sum))
        loans += np.bincount(offsets, batch.weight, size)
        events += np.bincount(offsets, batch.weight * batch.target, size)
    observed = np.flatnonzero(loans)
    return observed + min_sum, EventCounts(loans[observed], events[observed])
