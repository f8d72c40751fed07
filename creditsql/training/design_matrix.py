"""A sample of the training loans as arrays, for scikit-learn."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from creditsql.config.pd import BinRules
from creditsql.datasets.sampler import compute_hash_threshold
from creditsql.datasets.training_query import DEFAULT_TARGET
from creditsql.errors import DataError
from creditsql.features.binning import Binning, CategoricalBinning, NumericBinning
from creditsql.sqlgen.dialects import get_dialect
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.prebins import find_roundest_number
from creditsql.stats.rare_values import ObservedValues
from creditsql.training.candidates import SINGLE_CLASS_MESSAGE
from creditsql.training.pd_fit_context import PdFitContext
from creditsql.training.prebinning import prebin_features
from creditsql.training.score_histogram import ScoreHistogram

_MAX_CELLS = 30_000_000


@dataclass(frozen=True)
class DesignMatrix:
    """The sampled loans, in an order that is independent of their storage.

    Attributes:
        sample_hash: A pseudorandom integer, equal for the loans of one borrower.
        target: 1 for a default, otherwise 0.
        weight: The sample weight.
        columns: By candidate: a number, NaN where missing, or a category's bin index.
        binnings: By candidate: a category's bins, or a number's deciles.
        fill_values: The value of each fill rule, by feature.
        sample_size: The number of loans, or None if they are all of the training loans.
    """

    sample_hash: Array
    target: Array
    weight: Array
    columns: dict[str, Array]
    binnings: dict[str, Binning]
    fill_values: dict[str, Array]
    sample_size: int | None

    def count_by_category(self, name: str) -> EventCounts:
        loan_counts = EventCounts(self.weight, self.weight * self.target)
        return loan_counts.merge_bins(self.columns[name].astype(int), self.binnings[name].size)

    def build_histogram(self, pds: Array) -> ScoreHistogram:
        """Group the loans by `pds`, which has one entry for each."""
        return ScoreHistogram.from_pds(pds, self.weight, self.weight * self.target)


def sample_design_matrix(
    context: PdFitContext, max_loans: int, fill_rules: Mapping[str, str] | None = None, *, uses_dummies: bool = False
) -> DesignMatrix:
    """Read the candidates of the training loans, or of a random sample of them.

    Args:
        context: The training data.
        max_loans: The maximum sample size. A wide matrix lowers it.
        fill_rules: The SQL that replaces a missing value, by feature.
        uses_dummies: Whether each category will become a column, which counts towards the width.

    Raises:
        DataError: If the sample has only one class.
    """
    training, names = context.training, context.candidates.names
    fill_rules = fill_rules or {}
    categories = _prebin_categorical_features(context)
    width = len(names)
    if uses_dummies:
        width += sum(binning.size for binning in categories.values())
    max_loans = min(max_loans, _MAX_CELLS // width)
    training_loan_count = context.loan_count * (1 - training.roles.holdout)

    query = training.create_query()
    native = get_dialect(training.engine.dialect).supports_native_lookups
    features = [
        (query.scope.bind_feature(name, categories.get(name), native=native), categories.get(name)) for name in names
    ]
    sql = query.render_template(
        "training/design_matrix.sql",
        DEFAULT_TARGET,
        features=features,
        fill_rules=[query.scope.bind_expression(expression) for expression in fill_rules.values()],
        hash_threshold=compute_hash_threshold(training_loan_count, max_loans),
        native=native,
    )
    arrays = [np.asarray(column.to_numpy(), dtype=float) for column in training.engine.fetch_arrow(sql).columns]
    sample_hash, target, weight, *value_arrays = arrays
    if len(np.unique(target)) < 2:
        raise DataError(SINGLE_CLASS_MESSAGE)
    is_sampled = training_loan_count > max_loans
    if is_sampled:
        context.diagnostics.add_info(
            "training_sample",
            f"PD is fitted on a random sample of {len(target):,} of about {training_loan_count:,.0f} training loans.",
        )
    columns = dict(zip(names, value_arrays[: len(names)], strict=True))
    return DesignMatrix(
        sample_hash=sample_hash.astype(int),
        target=target,
        weight=weight,
        columns=columns,
        binnings={name: categories.get(name) or compute_decile_bins(values) for name, values in columns.items()},
        fill_values=dict(zip(fill_rules, value_arrays[len(names) :], strict=True)),
        sample_size=len(target) if is_sampled else None,
    )


def compute_decile_bins(values: Array) -> NumericBinning:
    """Return bins for measuring the drift of a numeric feature that the model does not bin."""
    ordered = np.sort(values[np.isfinite(values)])
    if not len(ordered):
        return NumericBinning(cuts=())
    distinct = np.unique(ordered)
    deciles = ordered[np.arange(1, 10) * len(ordered) // 10]
    next_indexes = np.minimum(np.searchsorted(distinct, deciles, side="right"), len(distinct) - 1)
    cuts = {find_roundest_number(distinct[index - 1], distinct[index]) for index in next_indexes if index > 0}
    return NumericBinning(cuts=tuple(map(ObservedValues(ordered).lower_if_rare, sorted(cuts))))


def create_empty_bins(binning: NumericBinning | CategoricalBinning) -> list[dict[str, object]]:
    """Return the fields of each bin with zero counts, which `Baseline.record_counts` replaces."""
    return [{"bin": label, "loans": 0, "defaults": 0} for label in binning.labels]


def _prebin_categorical_features(context: PdFitContext) -> dict[str, Binning]:
    training, candidates = context.training, context.candidates
    manual_rules = {
        training.resolve_column(name): rules
        for name, rules in context.settings.bins.items()
        if rules.groups is not None
    }
    rules_by_name = {
        name: manual_rules.get(name, BinRules())
        for name in candidates.names
        if name in candidates.sample.texts or name in manual_rules
    }
    features = prebin_features(training, DEFAULT_TARGET, candidates.sample, rules_by_name)
    return {feature.name: feature.binning for feature in features}
