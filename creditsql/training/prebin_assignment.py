"""Converts every loan to prebin indexes in the engine, and stores them for repeated passes."""

from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa

from creditsql.datasets.sampler import HASH_RANGE
from creditsql.datasets.training_data import TrainingData
from creditsql.datasets.training_query import Target
from creditsql.sqlgen.dialects import get_dialect
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import Batch, BinnedRows, concatenate_batches
from creditsql.training.prebinning import PrebinnedFeature

_MAX_MEMORY_BYTES = 400_000_000


def assign_prebins(
    training: TrainingData, target: Target, features: list[PrebinnedFeature], hash_threshold: int | None
) -> tuple[BinnedRows, BinnedRows]:
    """Read the prebin of each feature for every loan.

    Args:
        training: The loans.
        target: Selects the loans, and gives their outcome.
        features: The prebins.
        hash_threshold: The sample holds the loans whose hash is below it. None means all loans.

    Returns:
        The training loans and the holdout.
    """
    query, engine = training.create_query(), training.engine
    native = get_dialect(engine.dialect).supports_native_lookups
    bound_features = [
        (query.scope.bind_feature(feature.name, feature.binning, native=native), feature.binning)
        for feature in features
    ]
    sql = query.render_template("training/prebin_indexes.sql", target, features=bound_features, native=native)

    empty = Batch(np.empty((len(features), 0), np.uint8), np.empty(0), np.empty(0), np.empty(0, np.uint8))
    training_spool, holdout_spool = _BatchSpool(engine.scratch_directory), _BatchSpool(engine.scratch_directory)
    sample_batches = [empty]
    for record_batch in engine.iter_batches(sql):
        sample_hash = record_batch.column(2).to_numpy()
        is_training = sample_hash >= 0
        is_sampled = is_training & (sample_hash < (hash_threshold or HASH_RANGE))
        destinations = ((training_spool, is_training), (holdout_spool, ~is_training), (sample_batches, is_sampled))
        for destination, mask in destinations:
            if mask.any():
                destination.append(_unpack_batch(record_batch.filter(mask), len(features)))

    sizes = [feature.binning.size for feature in features]
    sample = concatenate_batches(sample_batches)
    return (
        BinnedRows(sizes, training_spool.read_batches, sample, is_sampled=hash_threshold is not None),
        BinnedRows(sizes, holdout_spool.read_batches, empty, is_sampled=True),
    )


def _unpack_batch(record_batch: pa.RecordBatch, feature_count: int) -> Batch:
    """Reverse the packing of `prebin_indexes.sql`: four features to a column, with the fourth offset by -128."""
    target, weight, sample_hash, *packed_columns = (column.to_numpy() for column in record_batch.columns)
    codes = np.empty((feature_count, len(sample_hash)), np.uint8)
    for index in range(feature_count):
        codes[index] = packed_columns[index // 4].view(np.uint8)[index % 4 :: 4]
    codes[3::4] += 128
    weight = np.ones(1) if (weight == 1).all() else weight.copy()  # a broadcast constant takes no memory
    target = target.astype(np.uint8 if target.dtype.kind == "i" else float)
    return Batch(codes, target, np.broadcast_to(weight, target.shape), sample_hash.astype(np.uint8))


def _is_broadcast(array: Array) -> bool:
    return not all(array.strides)


class _BatchSpool:
    """Holds batches in memory up to `_MAX_MEMORY_BYTES`, and the rest in a file."""

    def __init__(self, directory: Path) -> None:
        self._memory_batches: list[Batch] = []
        self._free_bytes = _MAX_MEMORY_BYTES
        self._path = directory / f"{uuid4().hex}.npy"
        self._spilled_count = 0

    def append(self, batch: Batch) -> None:
        self._free_bytes -= sum(array.nbytes for array in batch if not _is_broadcast(array))
        if self._free_bytes > 0:
            self._memory_batches.append(batch)
            return
        self._spilled_count += 1
        with self._path.open("ab") as file:
            for array in batch:
                np.save(file, array[:1] if _is_broadcast(array) else array)

    def read_batches(self) -> Iterator[Batch]:
        for batch in self._memory_batches:
            yield batch._replace(weight=np.ascontiguousarray(batch.weight))
        if self._spilled_count:
            with self._path.open("rb") as file:
                for _ in range(self._spilled_count):
                    codes, target, weight, hash_byte = (np.load(file) for _ in Batch._fields)
                    yield Batch(codes, target, weight * np.ones(len(target)), hash_byte)
