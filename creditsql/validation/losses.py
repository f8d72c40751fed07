"""The accuracy of the LGD and EAD models on defaulted loans, against a constant prediction as the baseline.

A `loss_histogram` holds the rows of `sql/validation/losses.sql` for one measure and one sample.
"""

import numpy as np
import pandas as pd

from creditsql.models.fitted_model import FittedModel
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.performance import compute_generalised_auc
from creditsql.validation import ranking

FIRST_STAGE = "recovery_chance"  # the first stage of the LGD model: the probability of a nonzero recovery
LABEL_BY_RATE = {"recovery_rate": "Recovery rate", "lgd": "LGD", "ccf": "CCF"}  # the measures with continuous outcomes
BAND_WIDTH = 0.05  # as in `sql/validation/losses.sql`

_FIRST_STAGE_CLASSES = ("no recovery", "some recovery")
_ECB_CLASS_COUNT = 12
_MIN_VARIANCE = 1e-13  # a smaller variance is the rounding error of a constant


def compute_rate_metrics(loss_histogram: pd.DataFrame, model: FittedModel) -> dict[str, float]:
    """Return the correlation, gAUC, MSE and residual moments of a rate, and those of the constant baseline.

    The baseline is the training mean. A user-supplied estimate has none, so its baseline is the mean of this sample.
    """
    sums = loss_histogram[["estimate", "realised", "estimate_squared", "realised_squared", "product"]].sum()
    means = sums / loss_histogram["weight"].sum()
    estimate_mean = means["estimate"]
    realised_mean = means["realised"]
    estimate_variance = means["estimate_squared"] - estimate_mean**2
    realised_variance = max(means["realised_squared"] - realised_mean**2, 0)
    covariance = means["product"] - estimate_mean * realised_mean
    residual_mean = realised_mean - estimate_mean
    residual_variance = max(estimate_variance + realised_variance - 2 * covariance, 0)

    correlation = np.nan
    if min(estimate_variance, realised_variance) > _MIN_VARIANCE:
        correlation = covariance / np.sqrt(estimate_variance * realised_variance)
    baseline = _get_training_mean(model, loss_histogram["measure"].iloc[0])
    if baseline is None:
        baseline = realised_mean

    return {
        "loans": loss_histogram["loans"].sum(),
        "predicted": estimate_mean,
        "realised": realised_mean,
        "correlation": correlation,
        "gauc": compute_generalised_auc(_build_contingency_table(loss_histogram)),
        "mse": residual_variance + residual_mean**2,
        "residual_mean": residual_mean,
        "residual_sd": np.sqrt(residual_variance),
        "constant": baseline,
        "constant_mse": realised_variance + (realised_mean - baseline) ** 2,
        "constant_gauc": 0.5,
        "constant_residual_mean": realised_mean - baseline,
        "constant_residual_sd": np.sqrt(realised_variance),
    }


def compute_residual_distribution(loss_histogram: pd.DataFrame) -> pd.DataFrame:
    """Count loans by band of realised minus predicted. The bands at -1 and 1 include all residuals beyond them."""
    loans = loss_histogram.groupby("residual_band")["loans"].sum()
    lower_edges = loans.index.to_numpy(float) * BAND_WIDTH
    return pd.DataFrame(
        {
            "residual_from": lower_edges.round(2),
            "residual_to": (lower_edges + BAND_WIDTH).round(2),
            "loans": loans.to_numpy(),
            "share": (loans / loans.sum()).to_numpy(),
        }
    )


def compute_first_stage_metrics(loss_histogram: pd.DataFrame, model: FittedModel, threshold: float) -> dict[str, float]:
    """Return the AUC of the first stage and its accuracy at `threshold`, and those of the constant baseline."""
    probabilities, counts = _group_by_probability(loss_histogram)
    loan_count = counts.loans.sum()
    recovered_share = counts.events.sum() / loan_count
    ranking_metrics = ranking.compute_ranking_metrics(counts)
    confusion_matrix = build_first_stage_confusion_matrix(loss_histogram, threshold)
    baseline_predicts_recovery = model.regressions[FIRST_STAGE].mean >= threshold
    return {
        "loans": loan_count,
        "predicted": probabilities @ counts.loans / loan_count,
        "realised": recovered_share,
        "auc": ranking_metrics["auc"],
        "auc_low": ranking_metrics["auc_low"],
        "auc_high": ranking_metrics["auc_high"],
        "accuracy": ranking.compute_classification_metrics(confusion_matrix)["accuracy"].iloc[0],
        "constant_auc": 0.5,
        "constant_accuracy": recovered_share if baseline_predicts_recovery else 1 - recovered_share,
    }


def build_first_stage_confusion_matrix(loss_histogram: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """Count loans by actual and predicted recovery. A probability of at least `threshold` predicts a recovery."""
    probabilities, counts = _group_by_probability(loss_histogram)
    return ranking.build_confusion_matrix(counts, probabilities >= threshold, _FIRST_STAGE_CLASSES)


def _get_training_mean(model: FittedModel, measure: str) -> float | None:
    """Return the mean of `measure` on the training loans, or None if it was not fitted."""
    if measure == "lgd" and model.recovery:
        recovery_probability = model.recovery.chance.mean if model.recovery.chance else 1
        return 1 - recovery_probability * model.recovery.rate.mean
    regression = model.regressions.get(measure)
    return regression.mean if regression else None


def _group_by_probability(loss_histogram: pd.DataFrame) -> tuple[np.ndarray, EventCounts]:
    """Return the distinct first-stage probabilities in descending order, and their loans and recoveries."""
    totals = loss_histogram.groupby("estimate_band")[["loans", "realised"]].sum().sort_index(ascending=False)
    counts = ranking.to_event_counts(totals.rename(columns={"realised": "defaults"}))
    return totals.index.to_numpy(float), counts


def _build_contingency_table(loss_histogram: pd.DataFrame) -> np.ndarray:
    """Count loans by estimated and realised ECB class: below 5%, below 10%, each further 10%, and 100% or more."""
    bands = loss_histogram[["estimate_band", "realised_band"]].to_numpy(int)
    estimate_classes, realised_classes = np.where(bands < 2, bands, bands // 2 + 1).T
    table = np.zeros((_ECB_CLASS_COUNT, _ECB_CLASS_COUNT))
    np.add.at(table, (estimate_classes, realised_classes), loss_histogram["loans"].to_numpy())
    return table
