"""The calibration of the PD: predicted against observed default rates."""

import pandas as pd

from creditsql.report.content import Block, Chart, Finding, Section, create_finding, join_names
from creditsql.report.context import ReportContext
from creditsql.report.table import Table
from creditsql.report.thresholds import MAX_RELATIVE_ERROR, SIGNIFICANCE_LEVEL
from creditsql.validation.calibration import add_p_values
from creditsql.validation.results import Validation


def build_section(context: ReportContext) -> Section | None:
    validation = context.validation
    if not validation.has_outcomes:
        return None
    ratings = validation.calibration()
    test_samples = list_test_samples(validation)
    tested_ratings = ratings[ratings["sample"].isin(test_samples)]

    blocks: list[Block] = [Chart("Predicted against observed", context.plots.calibration)]
    if not validation.totals.vintages.empty:
        blocks.append(Chart("Default rate by vintage", context.plots.default_by_vintage, note="Over all samples."))
    blocks += [
        Table("Calibration tests", validation.calibration_tests(), horizon=context.horizon),
        Table(
            "Calibration by rating",
            ratings,
            excerpt=tested_ratings,
            split_by="sample",
            bar_columns=["pd", "default_rate"],
            highlight=is_pd_underestimated(tested_ratings),
            note="A small p-value indicates that PD is underestimated. The verdict lists the highlighted ratings.",
            horizon=context.horizon,
        ),
    ]
    findings = [
        check_calibration(f"Calibration, {sample}", ratings[ratings["sample"] == sample], context.horizon)
        for sample in test_samples
    ]
    summary = (
        "Whether observed default rates match the probability of default (PD). Provisions depend on this, however "
        "high the model's discriminatory power."
    )
    long_run_rate = context.spec.settings.pd.long_run_rate
    if long_run_rate:
        summary += (
            f" PD is calibrated to a long-run default rate of {long_run_rate:.2%}, so it differs from the observed "
            "rate by design."
        )
    return Section("Calibration", summary, blocks, findings)


def list_test_samples(validation: Validation) -> list[str]:
    """Return the samples that the model was not fitted on, or the training sample if there is no other."""
    return [sample for sample in validation.samples if sample != "training"] or validation.samples


def is_pd_underestimated(groups: pd.DataFrame) -> pd.Series[bool]:
    """Return a mask of the rows whose default rate exceeds their PD both significantly and materially.

    The significance level has a Bonferroni correction for the number of ratings or segment values.

    Args:
        groups: Ratings or segment values, with the columns `loans`, `defaults`, `pd` and `default_rate`.
    """
    test_count = groups["rating"].nunique() if "rating" in groups else len(groups)
    is_significant = add_p_values(groups)["jeffreys_p"] < SIGNIFICANCE_LEVEL / test_count
    is_material = groups["default_rate"] > groups["pd"] * (1 + MAX_RELATIVE_ERROR)
    return is_significant & is_material


def check_calibration(topic: str, ratings: pd.DataFrame, horizon: str) -> Finding:
    """Test the mean PD over `ratings` in both directions, and each rating's PD for underestimation."""
    loan_count = ratings["loans"].sum()
    default_count = ratings["defaults"].sum()
    mean_pd = ratings["pd"] @ ratings["loans"] / loan_count
    default_rate = default_count / loan_count
    totals = pd.DataFrame({"loans": [loan_count], "defaults": default_count, "pd": mean_pd})
    p_value = add_p_values(totals)["jeffreys_p"][0]
    is_significant = min(p_value, 1 - p_value) < SIGNIFICANCE_LEVEL / 2
    is_biased = is_significant and abs(default_rate - mean_pd) > MAX_RELATIVE_ERROR * mean_pd
    failed_ratings = ratings.loc[is_pd_underestimated(ratings), "rating"].tolist()

    text = f"Mean PD is {mean_pd:.2%} against an observed default rate of {default_rate:.2%} (horizon: {horizon})."
    if is_biased:
        text += " PD is underestimated." if default_rate > mean_pd else " PD is overestimated."
    if failed_ratings:
        noun = "rating" if len(failed_ratings) == 1 else "ratings"
        text += f" The default rate significantly exceeds PD in {noun} {join_names(failed_ratings, 10)}."
    return create_finding(topic, text, is_healthy=not is_biased and not failed_ratings)
