"""A bounded sample of the training loans, for pre-binning and feature screening."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from creditsql.datasets.sampler import compute_hash_threshold
from creditsql.datasets.training_data import TrainingData
from creditsql.datasets.training_query import Target
from creditsql.schema.data_type import is_categorical
from creditsql.schema.text_values import MISSING_MARKERS, normalize_category
from creditsql.stats.arrays import Array

_MAX_UNSAMPLED_COUNT = 250_000  # up to this many training loans, the sample is all of them
_SAMPLE_SIZE = 100_000
_MAX_VALUE_COUNT = 20_000_000  # rows times columns, which bounds the memory
_MISSING_CODE = -1


@dataclass(frozen=True)
class EncodedTexts:
    """A dictionary-encoded categorical column.

    Attributes:
        keys: The distinct normalized categories, sorted.
        codes: For each loan, an index into `keys`, or -1 for a missing value.
    """

    keys: list[str]
    codes: Array


@dataclass(frozen=True)
class TrainingSample:
    """Some columns of a sample of the training loans.

    Attributes:
        target: Each loan's target value.
        weight: Each loan's weight.
        numbers: The numeric columns. A missing value is NaN, and a date is its age in months.
        texts: The categorical columns.
        hash_threshold: The sample is the loans whose hash is below this. None if it is all of them.
    """

    target: Array
    weight: Array
    numbers: dict[str, Array]
    texts: dict[str, EncodedTexts]
    hash_threshold: int | None


def draw_sample(training: TrainingData, target: Target, names: list[str], loans: float) -> TrainingSample:
    """Fetch a deterministic sample of the loans outside the holdout.

    Args:
        training: The loans.
        target: Selects the loans, and defines their target and weight.
        names: The columns to fetch.
        loans: The number of loans that the sample is drawn from.
    """
    max_row_count = _MAX_VALUE_COUNT // max(len(names), 1)
    hash_threshold = compute_hash_threshold(
        loans, min(_SAMPLE_SIZE, max_row_count), max_unsampled=min(_MAX_UNSAMPLED_COUNT, max_row_count)
    )
    query = training.create_query()
    categorical = {name for name in names if is_categorical(training.columns.get_type(name))}
    features = [
        query.scope.bind_value(name) if name in categorical else query.scope.bind_feature(name) for name in names
    ]
    sql = query.render_template("datasets/sample.sql", target, features=features, hash_threshold=hash_threshold)
    target_column, weight_column, *feature_columns = training.engine.fetch_arrow(sql).columns
    columns = dict(zip(names, feature_columns, strict=True))
    return TrainingSample(
        target=_to_floats(target_column),
        weight=_to_floats(weight_column),
        numbers={name: _to_floats(column) for name, column in columns.items() if name not in categorical},
        texts={name: _encode_texts(column) for name, column in columns.items() if name in categorical},
        hash_threshold=hash_threshold,
    )


def _to_floats(column: pa.ChunkedArray) -> Array:
    return np.asarray(column.to_numpy(), dtype=float)


def _encode_texts(column: pa.ChunkedArray) -> EncodedTexts:
    encoded = pc.dictionary_encode(column.cast(pa.large_string()).combine_chunks())
    normalized_values = [normalize_category(value) for value in encoded.dictionary.to_pylist()]
    keys = sorted(set(normalized_values).difference(MISSING_MARKERS))
    code_by_key = {key: code for code, key in enumerate(keys)}
    codes = [code_by_key.get(value, _MISSING_CODE) for value in normalized_values]
    codes.append(_MISSING_CODE)  # for NULL, whose dictionary index is filled with -1
    return EncodedTexts(keys, np.array(codes)[encoded.indices.fill_null(-1).to_numpy()])
