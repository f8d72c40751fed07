"""Changes the loans that the coefficients are fitted on: rebalances the classes, or adds declined applications."""

from typing import Literal, assert_never

import numpy as np
from scipy.special import expit

from creditsql.datasets.training_data import open_rejects
from creditsql.datasets.training_query import DEFAULT_TARGET
from creditsql.diagnostics import REJECTS_INFERRED
from creditsql.readers.source import Source
from creditsql.stats import rebalancing
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import Batch, sum_bin_values
from creditsql.stats.discrimination import compute_woe
from creditsql.stats.rejects import infer_fuzzy, infer_parcelled
from creditsql.training.additive_fit import AdditiveFit
from creditsql.training.binned_dataset import BinnedDataset
from creditsql.training.pd_fit_context import PdFitContext
from creditsql.training.prebin_assignment import assign_prebins
from creditsql.training.profiles import build_units_model


def rebalance_classes(dataset: BinnedDataset, method: Literal["weights", "undersample", "smote"]) -> BinnedDataset:
    """Return the loans with equal total weights of goods and bads."""
    majority_class = int(dataset.event_rate > 0.5)
    minority_share = min(dataset.event_rate, 1 - dataset.event_rate)
    class_ratio = minority_share / (1 - minority_share)
    match method:
        case "weights":
            rows = rebalancing.weight_majority_down(dataset.rows, majority_class, class_ratio)
        case "undersample":
            rows = rebalancing.sample_majority_down(dataset.rows, majority_class, class_ratio)
        case "smote":
            added_weight = round(dataset.total_weight * (1 - 2 * minority_share), 6)
            woe = [compute_woe(counts) for counts in dataset.counts]
            range_counts = [feature.range_count for feature in dataset.features]
            rows = rebalancing.apply_smote(dataset.rows, majority_class, added_weight, woe, range_counts)
        case _:
            assert_never(method)
    return BinnedDataset.from_rows(dataset.features, rows)


def infer_rejects(dataset: BinnedDataset, fit: AdditiveFit, rejects: Source, context: PdFitContext) -> BinnedDataset:
    """Return the accepted loans in `dataset` plus `rejects`, with outcomes inferred from `fit`.

    Raises:
        DataError: If `rejects` lacks a feature, or holds it in other units.
    """
    training, inference = context.training, context.settings.inference
    names = [feature.name for feature in dataset.features]
    units_model = build_units_model(names, training, context.candidates.sample)
    applications, hash_threshold = open_rejects(rejects, training, names, units_model)
    rows, _ = assign_prebins(applications, DEFAULT_TARGET, dataset.features, hash_threshold)
    prebin_values = fit.expand_to_prebins(fit.values)

    def predict_pd(batch: Batch) -> Array:
        return np.asarray(expit(fit.intercept + sum_bin_values(batch, prebin_values)))

    match inference.method:
        case "fuzzy":
            inferred_rows = infer_fuzzy(rows, predict_pd, inference.odds_multiplier)
        case "parcelling":
            inferred_rows = infer_parcelled(rows, predict_pd, inference.odds_multiplier, dataset.rows.sample)
        case _:
            assert_never(inference.method)
    inferred = BinnedDataset.from_rows(dataset.features, inferred_rows)
    context.diagnostics.add_info(
        REJECTS_INFERRED,
        f"Reject inference ({inference.method}) added {inferred.total_weight:,.0f} applications with an "
        f"inferred default rate of {inferred.event_rate:.1%}, against {dataset.event_rate:.1%} observed. "
        "The scorecard's counts include them.",
    )
    return BinnedDataset.from_rows(dataset.features, dataset.rows.concatenate_rows(inferred_rows))
