"""The discriminatory power of the PD."""

from collections.abc import Iterator

import pandas as pd

from creditsql.report.content import (
    Block,
    Chart,
    Finding,
    HeatMap,
    KeyFigure,
    Section,
    create_finding,
    create_untested_section,
)
from creditsql.report.context import ReportContext
from creditsql.report.table import Table, create_workbook_only_table
from creditsql.report.thresholds import MAX_AUC_DECREASE, MAX_PLAUSIBLE_AUC, MIN_AUC, MIN_CLASS_LOANS

_TITLE = "Ranking"
_MAX_CURVE_POINTS = 3_000


def build_section(context: ReportContext) -> Section:
    validation = context.validation
    if not validation.has_outcomes:
        reason = "No loans have a known outcome. These tests require readable `train` data, and `default` in [pd]."
        return create_untested_section(_TITLE, reason, topic="Ranking and calibration")
    plots = context.plots
    main_sample = validation.main_sample
    metrics = validation.metrics()
    gains = validation.gains()
    curves = validation.curves()
    curve_stride = len(curves) // _MAX_CURVE_POINTS + 1

    blocks: list[Block] = [
        Table("Metrics", metrics, note="The confidence interval of the AUC is DeLong's.", horizon=context.horizon),
        Chart("ROC curve", plots.roc, note="The legend gives each sample's AUC."),
        Chart("Cumulative accuracy profile", plots.cap),
        Chart("Scores of good and bad loans", plots.scores),
        Chart("Kolmogorov-Smirnov", plots.ks),
        Chart("Precision and recall", plots.precision_recall),
        Chart("Default rate by decile", plots.gains),
        Table(
            "Gains by decile",
            gains,
            excerpt=gains[gains["sample"] == main_sample].drop(columns="sample"),
            bar_columns=["default_rate", "share_of_bads"],
            note=f"On the {main_sample} sample, highest PD first. The share of bads is cumulative.",
            horizon=context.horizon,
        ),
        *_iter_classification_blocks(context),
        create_workbook_only_table("Curves", curves.iloc[::curve_stride]),
    ]
    metrics_by_sample = metrics.set_index("sample")
    main_metrics = metrics_by_sample.loc[main_sample]
    key_figures = []
    if pd.notna(main_metrics["auc"]):
        note = f"Gini {main_metrics['gini']:.3f}, KS {main_metrics['ks']:.3f}"
        key_figures.append(KeyFigure(f"AUC, {main_sample}", f"{main_metrics['auc']:.3f}", note))
    summary = (
        "The discriminatory power of the model on each sample of loans with a known outcome, measured by the area "
        "under the ROC curve (AUC), the Gini coefficient and the Kolmogorov-Smirnov (KS) statistic."
    )
    return Section(_TITLE, summary, blocks, list(_check_ranking(metrics_by_sample, main_sample)), key_figures)


def has_auc_decreased(reference_auc: float, auc: float, auc_upper_bound: float) -> bool:
    """Return whether `auc` is materially below `reference_auc`, and its confidence interval excludes that value."""
    return reference_auc - auc > MAX_AUC_DECREASE and auc_upper_bound < reference_auc


def _iter_classification_blocks(context: ReportContext) -> Iterator[Block]:
    validation = context.validation
    confusion = validation.confusion()
    main_confusion = confusion[confusion["sample"] == validation.main_sample]
    labelled_counts = main_confusion.assign(
        actual="Actually " + main_confusion["actual"], predicted="Predicted " + main_confusion["predicted"]
    )
    matrix = labelled_counts.pivot(index="actual", columns="predicted", values="loans")
    matrix = matrix.iloc[::-1, ::-1].rename_axis(index=None)  # good before bad

    if context.spec.settings.strategy.has_cutoff:
        note = f"The project's cut-off approves {validation.cutoff()}."
    else:
        note = f"No cut-off is configured. The cut-off of maximum KS approves {validation.cutoff()}."
    note += f" A declined loan counts as predicted bad. On the {validation.main_sample} sample."
    yield HeatMap("Confusion matrix", matrix, "count", main_confusion["loans"].max(), note=note, width="half")
    yield Table("Confusion shares", confusion, excerpt=main_confusion.drop(columns="sample"), width="half")
    yield Table("Classification", validation.classification(), note="At the same cut-off.")


def _check_ranking(metrics_by_sample: pd.DataFrame, main_sample: str) -> Iterator[Finding]:
    metrics = dict(metrics_by_sample.iterrows())
    loan_count = metrics[main_sample]["loans"]
    default_count = metrics[main_sample]["defaults"]
    if min(default_count, loan_count - default_count) < MIN_CLASS_LOANS:
        text = (
            f"The {main_sample} sample has {default_count:,.0f} defaults among {loan_count:,.0f} loans. "
            f"A reliable AUC requires at least {MIN_CLASS_LOANS} loans of each class."
        )
        yield Finding("attention", _TITLE, text)
        return
    yield _check_auc(main_sample, metrics[main_sample])
    if main_sample == "training":
        text = "There is no holdout sample, so the metrics are in-sample and optimistic. Set `holdout` in [pd]."
        yield Finding("attention", "Holdout", text)

    comparisons = (("Overfitting", "training", "holdout"), ("Later loans", main_sample, "later"))
    for topic, reference_sample, sample in comparisons:
        if sample == reference_sample or sample not in metrics or reference_sample not in metrics:
            continue
        reference_auc = metrics[reference_sample]["auc"]
        auc = metrics[sample]["auc"]
        if pd.notna(auc):
            text = f"AUC is {reference_auc:.3f} on the {reference_sample} sample and {auc:.3f} on the {sample} sample."
            has_decreased = has_auc_decreased(reference_auc, auc, metrics[sample]["auc_high"])
            yield create_finding(topic, text, is_healthy=not has_decreased)


def _check_auc(sample: str, metrics: pd.Series[float]) -> Finding:
    auc = metrics["auc"]
    text = (
        f"AUC is {auc:.3f} on the {sample} sample "
        f"(95% confidence interval {metrics['auc_low']:.3f} to {metrics['auc_high']:.3f})."
    )
    if auc < MIN_AUC:
        text += f" Below {MIN_AUC}, discrimination is little better than random."
    elif auc > MAX_PLAUSIBLE_AUC:
        text += " This suggests target leakage: check that every feature is known at origination."
    return create_finding(_TITLE, text, is_healthy=MIN_AUC <= auc <= MAX_PLAUSIBLE_AUC)
