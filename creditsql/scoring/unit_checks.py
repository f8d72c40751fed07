"""Stops scoring when a column's units or meaning differ from those in training. The stability tables measure drift."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import batched
from math import inf
from typing import NamedTuple

from creditsql.backends.engine import Engine
from creditsql.compiler.scoring_query import build_column_catalog, build_monitored_bins
from creditsql.diagnostics import log
from creditsql.errors import DataError
from creditsql.features.binning import Binning, CategoricalBinning, NumericBinning
from creditsql.features.profile import ColumnProfile
from creditsql.features.scope import ColumnScope
from creditsql.models.fitted_model import FittedModel
from creditsql.readers.source import TypedRelation
from creditsql.schema.data_type import is_categorical
from creditsql.schema.names import find_name
from creditsql.sqlgen.nodes import Sql
from creditsql.sqlgen.templates import render_sql

MIN_ROWS_TO_WARN = 10
MIN_ROWS_TO_STOP = 100
_MAX_CHECKED_CATEGORIES = 2_000
# Per cent is 100 times a fraction and a year 12 times a month, while real drift moves a median by tens of per cent.
_UNIT_CHANGE_FACTOR = 30
_PERIOD_CHANGE_FACTOR = 8
_OUTLIER_FACTOR = 10


class _ColumnStatistics(NamedTuple):
    """One column's aggregates, in the order of `sql/scoring/unit_checks.sql`."""

    non_null_count: int
    zero_count: int
    out_of_range_count: int  # outside the training range, or the known categories
    outlier_count: int
    small_count: int
    large_count: int
    minimum: float | str | None  # of a categorical column, the first new category
    maximum: float | None


@dataclass(frozen=True)
class _CheckedColumn:
    name: str
    value: Sql  # a number, an age or a category's key
    raw_value: Sql
    profile: ColumnProfile
    binning: Binning | None  # None for an amount or the input of a derived column, whose range may shift
    is_number: bool

    @property
    def special_values(self) -> tuple[float, ...]:
        return self.binning.special if isinstance(self.binning, NumericBinning) else ()

    @property
    def category_keys(self) -> list[str]:
        return list(self.binning.bin_by_key) if isinstance(self.binning, CategoricalBinning) else []

    @property
    def checks_categories(self) -> bool:
        if not 0 < len(self.category_keys) <= _MAX_CHECKED_CATEGORIES:
            return False
        return self.profile.rare is not None and self.profile.rare < 0.2

    @property
    def outlier_threshold(self) -> float:
        if not self.profile.range:
            return inf
        return _OUTLIER_FACTOR * max(map(abs, self.profile.range)) or inf

    @property
    def median_bounds(self) -> tuple[float, float]:
        """The interval in which the median magnitude of the non-zero values can lie without a change of units."""
        if self.profile.sizes is None:
            return 0.0, inf
        percentile_1, percentile_5, median, percentile_95, percentile_99 = self.profile.sizes
        lower = min(median / _UNIT_CHANGE_FACTOR, percentile_5)
        upper = max(median * _UNIT_CHANGE_FACTOR, percentile_95)
        if self.binning is not None:
            lower = max(lower, min(median / _PERIOD_CHANGE_FACTOR, percentile_1))
            upper = min(upper, max(median * _PERIOD_CHANGE_FACTOR, percentile_99))
        return lower, upper


@dataclass(frozen=True)
class _UnitCheckResult:
    row_count: int
    changes: dict[str, str] = field(default_factory=dict)  # a description for each changed column
    unseen_examples: dict[str, str] = field(default_factory=dict)


def check_units(
    engine: Engine,
    model: FittedModel,
    loans: TypedRelation,
    label: str,
    *,
    accepted: Collection[str] | bool = (),
    where: str | None = None,
) -> dict[str, str]:
    """Compare each column of `loans` with its training profile. Columns that `loans` does not have are skipped.

    A large source is screened on a sample, and all rows are scanned only if the sample suggests a change.

    Args:
        engine: The engine that holds `loans`.
        model: The model whose profiles are the reference.
        loans: The typed loans.
        label: The source's name in messages.
        accepted: The columns whose change is only logged, or True for all.
        where: A SQL condition that selects the loans to check.

    Returns:
        For each unchanged column in which a new category was found, an example of one.

    Raises:
        DataError: A column that is not `accepted` has changed, and there are at least `MIN_ROWS_TO_STOP` rows.
    """
    if not model.profiles:
        return {}
    if sample := loans.sample():
        result = _find_changes(engine, model, loans, sample, where)
        if result.row_count >= MIN_ROWS_TO_STOP and all(_is_accepted(name, accepted) for name in result.changes):
            _log_changes(result.changes, label)
            return result.unseen_examples
    result = _find_changes(engine, model, loans, loans.relation, where)
    blocking_changes, tolerated_changes = {}, {}
    for name, description in result.changes.items():
        if result.row_count >= MIN_ROWS_TO_STOP and not _is_accepted(name, accepted):
            blocking_changes[name] = description
        else:
            tolerated_changes[name] = description
    _log_changes(tolerated_changes, label)
    if blocking_changes:
        names = ", ".join(f'"{name}"' for name in blocking_changes)
        raise DataError(
            f"{label} differs from the training data in units or meaning: {_format_changes(blocking_changes)}. "
            f"Correct the data, or if the change is real, set accept_changes = [{names}] in [data]."
        )
    return result.unseen_examples


def _find_changes(
    engine: Engine, model: FittedModel, loans: TypedRelation, relation: Sql, where: str | None
) -> _UnitCheckResult:
    scope = ColumnScope(build_column_catalog(model, loans.data_types))
    columns = _bind_checked_columns(model, loans, scope)
    if not columns:
        return _UnitCheckResult(MIN_ROWS_TO_STOP)  # nothing to check, so a sample is conclusive
    condition = scope.bind_optional(where)
    query = render_sql("scoring/unit_checks.sql", scope=scope, source=relation, columns=columns, where=condition)
    ((row_count, *aggregates),) = engine.run_query(query)
    result = _UnitCheckResult(row_count)
    for column, values in zip(columns, batched(aggregates, len(_ColumnStatistics._fields), strict=True), strict=True):
        statistics = _ColumnStatistics(*values)
        if description := _describe_change(column, statistics, row_count):
            result.changes[column.name] = description
        elif isinstance(statistics.minimum, str):
            result.unseen_examples[column.name] = statistics.minimum
    return result


def _bind_checked_columns(model: FittedModel, loans: TypedRelation, scope: ColumnScope) -> list[_CheckedColumn]:
    binnings = build_monitored_bins(model)
    columns = []
    for name, profile in model.profiles.items():
        data_type, binning = model.get_column_type(name), binnings.get(name)
        if data_type is None or (data_type == "date" and binning is None):  # the settings have changed since the fit
            continue
        trial_scope = ColumnScope(scope.columns)
        trial_scope.bind_feature(name)
        if all(find_name(input_name, loans.data_types) for input_name in trial_scope.inputs):
            value = scope.bind_feature(name, binning)
            is_number = not is_categorical(data_type)
            columns.append(_CheckedColumn(name, value, scope.bind_value(name), profile, binning, is_number))
    return columns


def _describe_change(column: _CheckedColumn, statistics: _ColumnStatistics, row_count: int) -> str | None:
    """Return how the column differs from training, as the rest of a sentence that starts with its name, or None."""
    if row_count < MIN_ROWS_TO_WARN:
        return None
    missing_in_training, non_null_count = column.profile.missing, statistics.non_null_count
    min_value_count = min(20, row_count / 2)
    expected_count = row_count * (1 - missing_in_training)
    is_unexpectedly_empty = non_null_count == 0 and expected_count >= max(min_value_count, MIN_ROWS_TO_WARN)
    if is_unexpectedly_empty or (missing_in_training < 0.5 and non_null_count < 0.1 * row_count):
        missing_share = 1 - non_null_count / row_count
        return f"is missing for {missing_share:.0%} of the loans, against {missing_in_training:.0%} in training"
    if non_null_count < min_value_count:
        return None
    if column.is_number:
        return _describe_numeric_change(column, statistics, min_value_count)
    if statistics.out_of_range_count > non_null_count / 2:
        unseen_share = statistics.out_of_range_count / non_null_count
        return f"is a new category, such as {statistics.minimum!r}, for {unseen_share:.0%} of them"
    return None


def _describe_numeric_change(
    column: _CheckedColumn, statistics: _ColumnStatistics, min_value_count: float
) -> str | None:
    profile, non_null_count = column.profile, statistics.non_null_count
    if profile.range is None or statistics.maximum is None:
        return None
    ranges = (
        f"it runs from {statistics.minimum:.6g} to {statistics.maximum:.6g}, "
        f"and ran from {profile.range[0]:.6g} to {profile.range[1]:.6g}"
    )
    non_zero_count = non_null_count - statistics.zero_count
    if non_zero_count >= min_value_count and max(statistics.small_count, statistics.large_count) > non_zero_count / 2:
        direction = "smaller" if statistics.small_count > statistics.large_count else "larger"
        return f"is mostly far {direction} than in training ({ranges})"
    if non_zero_count == 0 and profile.zeros is not None and profile.zeros < 0.25:
        return f"is 0 throughout, against {profile.zeros:.0%} of its values in training"
    if column.binning is None:
        return None
    if statistics.out_of_range_count > non_null_count / 2 or statistics.outlier_count > non_null_count / 5:
        out_of_range_share = statistics.out_of_range_count / non_null_count
        return f"has {out_of_range_share:.0%} of its values outside the training range ({ranges})"
    return None


def _is_accepted(name: str, accepted: Collection[str] | bool) -> bool:
    return accepted if isinstance(accepted, bool) else find_name(name, accepted) is not None


def _log_changes(changes: dict[str, str], label: str) -> None:
    if changes:
        log.warning(f"{label} is scored although {_format_changes(changes)}.")


def _format_changes(changes: dict[str, str]) -> str:
    return "; ".join(f"{name!r} {description}" for name, description in changes.items())
