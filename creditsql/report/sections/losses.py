"""Back-tests of LGD, EAD and EL against realised losses, and of PD by vintage and segment."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

import pandas as pd

from creditsql.plots.style import format_money
from creditsql.report.content import Block, Chart, Finding, Section, create_finding, join_names
from creditsql.report.context import ReportContext
from creditsql.report.rare_labels import RARE_LABELS_NOTE
from creditsql.report.sections.calibration import is_pd_underestimated, list_test_samples
from creditsql.report.table import MAX_DISPLAYED_SEGMENT_VALUES, Table, create_workbook_only_table
from creditsql.report.thresholds import MAX_MSE_EXCESS, MAX_RELATIVE_ERROR, MAX_STANDARD_ERRORS, MIN_CLASS_LOANS
from creditsql.validation.losses import FIRST_STAGE, LABEL_BY_RATE

_CHECKED_RATES = {"lgd", "ccf"}  # the recovery rate is a component of LGD
_DISPLAYED_RATE_COLUMNS = [
    "measure",
    "sample",
    "loans",
    "predicted",
    "realised",
    "correlation",
    "gauc",
    "mse",
    "constant_mse",
    "residual_mean",
    "constant_residual_mean",
    "residual_sd",
    "constant_residual_sd",
]


def build_section(context: ReportContext) -> Section | None:
    settings = context.spec.settings
    if not context.validation.has_outcomes:
        return None
    blocks: list[Block] = [*_iter_charts(context), *_iter_breakdown_tables(context), *_iter_model_tables(context)]
    findings = [*_check_segments(context), *_check_expected_loss(context), *_check_rates(context)]
    if settings.lgd and "lgd" not in context.validation.loss_measures:
        text = "There are no recovery data to test it on. Set `recovered` in [lgd]."
        findings.append(Finding("untested", "LGD", text))
    if not blocks and not findings:
        return None
    if not settings.lgd and not settings.ead:
        summary = "Predicted against observed default rates, over all samples."
        return Section("Vintages and segments", summary, blocks, findings)
    summary = (
        "Loss given default (LGD), exposure at default (EAD) and expected loss (EL) are predicted for each past loan "
        "as at origination, and compared with the realised values."
    )
    return Section("LGD, EAD and EL", summary, blocks, findings)


def _iter_charts(context: ReportContext) -> Iterator[Chart]:
    vintages = context.validation.totals.vintages
    if "realised_loss" in vintages and not vintages.empty:
        yield Chart("Loss by vintage", context.plots.loss_by_vintage, note="Over all samples.")
    for rate, label in LABEL_BY_RATE.items():
        if rate in context.validation.loss_measures:
            yield Chart(f"{label} residuals", partial(context.plots.residuals, rate))


def _iter_breakdown_tables(context: ReportContext) -> Iterator[Table]:
    validation = context.validation
    histogram = validation.totals.cells
    note = f"Over all samples. {RARE_LABELS_NOTE}"
    hidden_columns = []
    if "unfinished" in histogram and histogram["unfinished"].sum():
        note += " An open workout is valued at the model's LGD."
    else:
        hidden_columns.append("unfinished")

    if not validation.totals.vintages.empty:
        vintages = validation.by_vintage()
        excerpt = vintages.drop(columns=hidden_columns, errors="ignore")
        yield Table("By vintage", vintages, excerpt=excerpt, note=note, horizon=context.horizon)

    if not validation.totals.segments.empty:
        segments = validation.by_segment()
        is_highlighted = is_pd_underestimated(segments)
        size_ranks = segments.groupby("segment")["loans"].rank(method="first", ascending=False)
        is_displayed = is_highlighted | (size_ranks <= MAX_DISPLAYED_SEGMENT_VALUES)
        if not is_displayed.all():
            note += f" The page shows the {MAX_DISPLAYED_SEGMENT_VALUES} largest values and any that are highlighted."
        yield Table(
            "By segment",
            segments,
            excerpt=segments[is_displayed].drop(columns=hidden_columns, errors="ignore"),
            highlight=is_highlighted[is_displayed],
            split_by="segment",
            note=note,
            horizon=context.horizon,
        )


def _iter_model_tables(context: ReportContext) -> Iterator[Table]:
    validation = context.validation
    if validation.loss_measures & set(LABEL_BY_RATE):
        metrics = validation.loss_metrics()
        excerpt = metrics[_DISPLAYED_RATE_COLUMNS].assign(measure=metrics["measure"].map(LABEL_BY_RATE))
        note = (
            "On defaulted loans. The constant baseline is the training mean: its generalised AUC (gAUC) is 0.5, and "
            "its correlation is undefined."
        )
        yield Table("Rates beside a constant", metrics, excerpt=excerpt, note=note)
        yield create_workbook_only_table("Residuals", validation.residuals())
    if FIRST_STAGE in validation.loss_measures:
        note = "The probability that a defaulted loan has a nonzero recovery. The classification threshold is 50%."
        yield Table("First stage of LGD", validation.first_stage(), note=note)
        yield Table("First stage confusion", validation.first_stage_confusion(), split_by="sample", width="half")
    if context.spec.regressions:
        yield Table("Bins of the LGD and EAD models", context.model.loss_models(), split_by="model", is_collapsed=True)


def _check_segments(context: ReportContext) -> Iterator[Finding]:
    if context.validation.totals.segments.empty:
        return
    segments = context.validation.by_segment()
    failed_segments = segments[is_pd_underestimated(segments)].sort_values("defaults", ascending=False)
    descriptions = [
        f"{row['segment']} {row['value']} ({row['default_rate']:.1%} against {row['pd']:.1%})"
        for row in failed_segments.to_dict("records")
    ]
    if descriptions:
        text = f"The default rate significantly exceeds PD in {join_names(descriptions, 3)}"
    else:
        text = "No segment has a default rate significantly above its PD"
    yield create_finding("Segments", f"{text} (horizon: {context.horizon}).", is_healthy=not descriptions)


def _check_expected_loss(context: ReportContext) -> Iterator[Finding]:
    for sample in list_test_samples(context.validation):
        totals = context.validation.get_histogram(sample).filter(["defaults", "el", "realised_loss"]).sum(min_count=1)
        has_losses = pd.notna(totals.get("realised_loss")) and totals["el"] > 0
        if not (has_losses and totals["defaults"] >= MIN_CLASS_LOANS):
            continue
        ratio = totals["realised_loss"] / totals["el"]
        sampling_margin = MAX_STANDARD_ERRORS / totals["defaults"] ** 0.5
        is_within_tolerance = abs(ratio - 1) <= max(MAX_RELATIVE_ERROR, sampling_margin)
        text = (
            f"Realised loss is {format_money(totals['realised_loss'])}, {ratio:.0%} of an EL of "
            f"{format_money(totals['el'])} (horizon: {context.horizon})."
        )
        yield create_finding(f"Expected loss, {sample}", text, is_healthy=is_within_tolerance)


def _check_rates(context: ReportContext) -> Iterator[Finding]:
    validation = context.validation
    if not validation.loss_measures & _CHECKED_RATES:
        return
    for metrics in validation.loss_metrics().to_dict("records"):
        if metrics["measure"] in _CHECKED_RATES and metrics["sample"] in (validation.main_sample, "later"):
            yield _check_rate(metrics)


def _check_rate(metrics: dict[Hashable, Any]) -> Finding:
    """Test one row of `Validation.loss_metrics` for bias, and its MSE against that of the constant baseline."""
    sampling_margin = MAX_STANDARD_ERRORS * metrics["residual_sd"] / metrics["loans"] ** 0.5
    is_biased = abs(metrics["residual_mean"]) > max(MAX_RELATIVE_ERROR * abs(metrics["predicted"]), sampling_margin)
    mse_excess = metrics["mse"] / metrics["constant_mse"] - 1 if metrics["constant_mse"] > 1e-12 else 0
    if abs(mse_excess) < 0.005:  # would be displayed as 0%
        comparison = "the same as"
    else:
        comparison = f"{abs(mse_excess):.0%} {'above' if mse_excess > 0 else 'below'}"
    text = (
        f"Predicted {metrics['predicted']:.1%} against a realised {metrics['realised']:.1%} on {metrics['loans']:,.0f} "
        f"defaults. The mean squared error is {comparison} that of a constant."
    )
    topic = f"{LABEL_BY_RATE[metrics['measure']]}, {metrics['sample']}"
    return create_finding(topic, text, is_healthy=not is_biased and mse_excess < MAX_MSE_EXCESS)
