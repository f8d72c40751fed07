"""The optimal rating map for one score."""

from __future__ import annotations  # so that inspect.signature works without the lazy imports

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.config.pd import BucketRules
from creditsql.config.settings import Settings
from creditsql.datasets.outcomes import check_outcomes
from creditsql.datasets.training_data import TrainingData, open_training_data
from creditsql.datasets.training_query import DEFAULT_TARGET
from creditsql.diagnostics import DiagnosticLog, log
from creditsql.errors import DataError, ProjectError
from creditsql.models.fitted_model import FittedModel
from creditsql.readers.opening import open_source
from creditsql.schema.data_type import is_numeric
from creditsql.scoring.error_context import annotate_setting_errors
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.discrimination import compute_auc
from creditsql.stats.partition import PartitionCells, PartitionConstraints, find_best_partition
from creditsql.stats.rounding import to_count

if TYPE_CHECKING:
    import pandas as pd

_MAX_CELLS = 10_000
_MAX_SEARCH_STATES = 25_000_000  # a search under a trend has one for each pair of cells and each bucket


@dataclass(frozen=True)
class RatingMap:
    """The buckets of a score.

    Attributes:
        table: One row for each rating, from the safest.
        auc: The AUC of the ratings. None without both classes.
        raw_auc: The AUC of the score itself.
    """

    table: pa.Table
    auc: float | None = None
    raw_auc: float | None = None


class _ScoreCells(NamedTuple):
    """The columns of `score_cells.sql`."""

    low: Array
    high: Array
    loans: Array
    defaults: Array
    score_sum: Array
    concordant_pairs: Array
    distinct_scores: Array

    @property
    def counts(self) -> EventCounts:
        return EventCounts(self.loans, self.defaults)


def buckets(
    data: Any,
    column: str,
    n: int = 10,
    *,
    by: Literal["likelihood", "mse"] | None = None,
    default: str | None = None,
    min_share: float = 0,
    trend: str = "free",
    fixed: Sequence[float] = (),
    **settings: Any,
) -> pd.DataFrame:
    """Divide a score into the `n` buckets of maximum likelihood, or of minimum squared error.

    Args:
        data: The loans, in any form that `fit` accepts.
        column: The name of the score.
        n: The number of buckets.
        by: The objective. By default "likelihood" if `default` is set, and otherwise "mse".
        default: The SQL that is true for a defaulted loan.
        min_share: The minimum share of loans in a bucket.
        trend: The required trend of the default rate: "free", "monotone", "rising", "falling" or "one_turn".
        fixed: Scores at which a bucket must start.
        **settings: Other keywords of `fit`, such as `weight`.

    Returns:
        One row for each rating, where 1 is the safest. `low` and `high` are the minimum and maximum score in the
        bucket. `attrs` holds `auc` and `raw_auc`.

    Raises:
        ProjectError: If an argument is invalid, or requires `default`.
        DataError: If the column is not numeric, or no `n` buckets satisfy the constraints.
    """
    document = {"n": n, "by": by, "min_share": min_share, "trend": trend, "fixed": list(fixed)}
    rules = BucketRules.parse_document(document, "Invalid argument")
    rating_map = fit_rating_map(data, column, default, rules, settings)
    frame: pd.DataFrame = rating_map.table.to_pandas()
    frame.attrs = {"auc": rating_map.auc, "raw_auc": rating_map.raw_auc}
    return frame


def fit_rating_map(
    data: Any, column: str, default: str | None, rules: BucketRules, keywords: dict[str, Any]
) -> RatingMap:
    """Implement `buckets` without loading pandas. `keywords` are the keywords of `fit`."""
    if default is None and (rules.by == "likelihood" or rules.trend != "free"):
        raise ProjectError(
            "Buckets by likelihood, or with a trend, need `default`: the SQL that is true for a default."
        )
    outcome = {"default": default} if default else {}
    settings = Settings.from_keywords(keywords | outcome | {"holdout": 0})
    with DuckDBEngine(settings.resources) as engine:
        training = open_training_data(open_source(engine, data, settings.data, settings.data.database), settings)
        if default:
            with annotate_setting_errors(FittedModel.from_settings(settings), lambda: training.source):
                check_outcomes(training, DiagnosticLog())
        cells = _fetch_score_cells(training, training.resolve_column(column), rules)
    bucket_of_cell = _partition_scores(cells, rules, by_likelihood=rules.by != "mse" and default is not None)
    return _build_rating_map(cells, bucket_of_cell, rules.n, has_outcomes=bool(default))


def _fetch_score_cells(training: TrainingData, name: str, rules: BucketRules) -> _ScoreCells:
    training.require_readable(training.columns.list_referenced([name]))
    if not is_numeric(training.columns.get_type(name)):
        raise DataError(f"{name!r} is not numeric, so it cannot be divided into buckets.")
    max_cells = _MAX_CELLS if rules.trend == "free" else int(np.sqrt(_MAX_SEARCH_STATES / (rules.n + 5)))
    query = training.create_query()
    sql = query.render_template(
        "training/score_cells.sql",
        DEFAULT_TARGET,
        score=query.scope.bind_value(name),
        fixed_starts=sorted(rules.fixed),
        max_cells=max_cells,
    )
    rows = training.engine.run_query(sql)
    if rows and rows[-1][0] is None:
        unscored = _ScoreCells(*rows.pop())
        log.warning(f"{to_count(float(unscored.loans)):,} loans have no {name}, and are in no bucket.")
    if len(rows) < rules.n:
        raise DataError(f"{name!r} has {len(rows):,} distinct values, too few for {rules.n:,} buckets.")
    cells = _ScoreCells(*np.array(rows, dtype=float).T)
    if cells.distinct_scores.max() > 1:
        log.warning(
            f"{name} has {cells.distinct_scores.sum():,.0f} values. "
            f"The search is exact over {len(rows):,} ranges of them."
        )
    return cells


def _partition_scores(cells: _ScoreCells, rules: BucketRules, *, by_likelihood: bool) -> Array:
    """Return the bucket of each cell."""
    fixed_starts = np.searchsorted(cells.low, rules.fixed).tolist()
    for score, cell_index in zip(rules.fixed, fixed_starts, strict=True):
        if not 0 < cell_index < len(cells.low):
            raise DataError(
                f"No bucket can start at {score:g}: scores range from {cells.low[0]:g} to {cells.high[-1]:g}."
            )
    if by_likelihood:
        partition_cells = PartitionCells("likelihood", cells.counts, cells.loans)
    else:
        means = cells.score_sum / cells.loans
        standardized = (means - np.average(means, weights=cells.loans)) / (means.std() or 1)  # avoids cancellation
        sums = EventCounts(cells.loans, cells.loans * standardized)
        partition_cells = PartitionCells("squares", sums, cells.loans, trend_counts=cells.counts)
    constraints = PartitionConstraints(
        rules.n, is_exact=True, min_loans=rules.min_share * cells.loans.sum(), fixed_starts=fixed_starts
    )
    partition = find_best_partition(partition_cells, constraints, rules.trend)
    if partition is None:
        raise DataError(f"No {rules.n} buckets satisfy `min_share`, `trend` and `fixed`. Relax them, or lower `n`.")
    return partition.bin_of_cell


def _build_rating_map(cells: _ScoreCells, bucket_of_cell: Array, bucket_count: int, *, has_outcomes: bool) -> RatingMap:
    counts = cells.counts.merge_bins(bucket_of_cell, bucket_count)
    first_cells = np.flatnonzero(np.diff(bucket_of_cell, prepend=-1))
    pair_count = cells.defaults.sum() * (cells.loans - cells.defaults).sum()
    raw_auc = float(cells.concordant_pairs.sum() / pair_count) if pair_count else None
    higher_is_safer = raw_auc is None or raw_auc >= 0.5
    columns = {
        "low": _cast_if_integer(cells.low[first_cells]),
        "high": _cast_if_integer(np.maximum.reduceat(cells.high, first_cells)),
        "loans": list(map(to_count, counts.loans)),
        "defaults": list(map(to_count, counts.events)) if has_outcomes else pa.nulls(bucket_count, pa.int64()),
        "pd": counts.events / counts.loans if has_outcomes else pa.nulls(bucket_count, pa.float64()),
    }
    table = pa.table(columns).sort_by([("low", "descending" if higher_is_safer else "ascending")])
    table = table.add_column(0, "rating", pa.array(range(1, bucket_count + 1)))
    if raw_auc is None:
        return RatingMap(table)
    if higher_is_safer:
        return RatingMap(table, compute_auc(counts), raw_auc)
    return RatingMap(table, 1 - compute_auc(counts), 1 - raw_auc)


def _cast_if_integer(scores: Array) -> Array:
    are_integers = np.all(scores == np.rint(scores)) and np.abs(scores).max() < 2**53
    return scores.astype(np.int64) if are_integers else scores
