"""Chooses each feature's prebins: the fine bins that coarse binning merges."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from creditsql.config.pd import BinRules
from creditsql.datasets.sample import TrainingSample
from creditsql.datasets.training_data import TrainingData
from creditsql.datasets.training_query import Target
from creditsql.errors import DataError, ProjectError
from creditsql.features.binning import (
    Binning,
    CategoricalBinning,
    NumericBinning,
    format_number,
)
from creditsql.schema.text_values import MISSING_MARKERS, normalize_category
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import MAX_BINS
from creditsql.stats.prebins import DEFAULT_QUANTILE_COUNT, compute_quantile_cuts, group_rare_categories
from creditsql.stats.rare_values import MIN_SHARED_LOANS, ObservedValues

MAX_CATEGORIES = 50_000
_MAX_QUANTILE_COUNT = 100
_TYPES_HINT = "To change a column's type, set `types` in [data]."


@dataclass(frozen=True)
class PrebinnedFeature:
    name: str
    binning: Binning
    rules: BinRules

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.binning, NumericBinning)

    @property
    def range_count(self) -> int:
        """The number of ordered prebins, which is 0 for a categorical feature."""
        return self.binning.ordinary_count if self.is_numeric else 0


def prebin_features(
    training: TrainingData,
    target: Target,
    sample: TrainingSample,
    rules_by_name: dict[str, BinRules],
    population: Mapping[str, Array] | None = None,
) -> list[PrebinnedFeature]:
    """Choose the prebins of each feature in `rules_by_name`.

    Unless its rules list it, a category of fewer than `MIN_SHARED_LOANS` loans is in no group, so its bin is Unseen.

    Args:
        training: The loans, in which categories are counted.
        target: Selects the loans that the model is fitted on.
        sample: The values from which quantiles are taken.
        rules_by_name: The bin rules of each feature.
        population: If `target` selects a subset, the numeric columns of all training loans, in which values are
            tested for rarity. By default they are tested in `sample`.

    Raises:
        ProjectError: If a rule does not match the feature's type, or gives too many bins.
        DataError: If a feature has more than `MAX_CATEGORIES` categories.
    """
    population = {**sample.numbers, **(population or {})}
    features = []
    for name, rules in rules_by_name.items():
        binning: Binning
        if name in sample.numbers:
            binning = _prebin_numbers(name, sample, rules, ObservedValues(population[name]))
        else:
            binning = _prebin_categories(training, target, name, rules)
        if binning.size > MAX_BINS:
            raise ProjectError(f"{name!r} would have {binning.size} bins before merging. The limit is {MAX_BINS}.")
        features.append(PrebinnedFeature(name, binning, rules))
    return features


def _prebin_numbers(name: str, sample: TrainingSample, rules: BinRules, observed: ObservedValues) -> NumericBinning:
    if rules.groups is not None:
        raise ProjectError(f"{name!r} is a number, so it takes cuts, not groups. {_TYPES_HINT}")
    special = NumericBinning.parse_document({"cuts": (), "special": rules.special}, f"Bins of {name!r}").special
    if rules.cuts is not None:
        return NumericBinning(cuts=rules.cuts, special=special)
    values = np.where(np.isin(sample.numbers[name], special), np.nan, sample.numbers[name])
    quantile_count = min(max(DEFAULT_QUANTILE_COUNT, 2 * (rules.max_bins or 0)), _MAX_QUANTILE_COUNT)
    cuts = compute_quantile_cuts(values, sample.weight, quantile_count)
    return NumericBinning(cuts=tuple(map(observed.lower_if_rare, cuts)), special=special)


def _prebin_categories(training: TrainingData, target: Target, name: str, rules: BinRules) -> CategoricalBinning:
    if rules.cuts is not None:
        raise ProjectError(f"{name!r} is text, so it takes groups, not cuts. {_TYPES_HINT}")
    query = training.create_query()
    sql = query.render_template(
        "training/categories.sql", target, feature=query.scope.bind_value(name), limit=MAX_CATEGORIES + 1
    )
    category_rows = training.engine.run_query(sql)
    if len(category_rows) > MAX_CATEGORIES:
        raise DataError(f"{name!r} has more than {MAX_CATEGORIES:,} categories. Group it in [columns], or exclude it.")
    variants_by_key: defaultdict[str, Counter[str]] = defaultdict(Counter)
    row_counts: Counter[str] = Counter()
    for text, weight, row_count in category_rows:
        key = normalize_category(text)
        variants_by_key[key][text.strip(" ")] += weight
        row_counts[key] += row_count

    manual_groups = [tuple(map(_format_category, group)) for group in rules.groups or ()]
    special = tuple(map(_format_category, rules.special))
    assigned_keys = set(MISSING_MARKERS)
    for group in (*manual_groups, special):
        assigned_keys.update(map(normalize_category, group))
    loans_by_category = {
        _find_most_common(variants): float(variants.total())
        for key, variants in variants_by_key.items()
        if key not in assigned_keys and row_counts[key] >= MIN_SHARED_LOANS
    }
    total_weight = sum(weight for _, weight, _ in category_rows)
    groups = [*manual_groups, *group_rare_categories(loans_by_category, total_weight)]
    return CategoricalBinning.parse_document({"groups": groups, "special": special}, f"Bins of {name!r}")


def _find_most_common(variants: Counter[str]) -> str:
    """Break ties alphabetically, so that the result is independent of the row order."""
    return max(sorted(variants), key=lambda text: round(variants[text], 6))


def _format_category(value: str | bool | float) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    return format_number(value)
