"""The champion against its challengers, as measured by the last `creditsql compare`."""

import json
from functools import partial
from itertools import cycle
from pathlib import Path

import pandas as pd

from creditsql.analysis.comparison_result import Comparison, compute_champion_digest
from creditsql.plots.style import BLUE, GRAY, ORANGE, PERCENT_FORMATTER, RED, TEAL, Plot, create_canvas
from creditsql.report.content import Block, Chart, Finding, Section, create_finding, create_untested_section
from creditsql.report.context import ReportContext
from creditsql.report.table import Table
from creditsql.report.thresholds import MIN_CHALLENGER_AUC_GAIN, SIGNIFICANCE_LEVEL
from creditsql.schema.output_column import NumberFormat
from creditsql.validation.plots import plot_auc_intervals

_TITLE = "Challengers"
_COLORS = (BLUE, ORANGE, TEAL, RED, GRAY)
_COST_COLUMNS = ["description", "sql_bytes", "seconds"]
_FORMATS: dict[str, NumberFormat] = {"auc": "fine", "auc_difference": "fine", "seconds": "coarse"}


def build_section(context: ReportContext) -> Section | None:
    if not context.comparison_path.is_file():
        return None
    comparison = _read_comparison(context.comparison_path)
    if comparison is None or comparison.champion != compute_champion_digest(context.spec):
        reason = "The last comparison was of another model. Run `creditsql compare` again."
        return create_untested_section(_TITLE, reason)

    metrics = pd.DataFrame([contender.model_dump() for contender in comparison.contenders])
    metrics = metrics.dropna(axis="columns", how="all")
    calibration_bands = pd.DataFrame([band.model_dump() for band in comparison.bands])
    blocks: list[Block] = [
        Table(
            "Methods compared",
            metrics,
            excerpt=metrics.drop(columns=[*_COST_COLUMNS, "auc_low", "auc_high", "log_loss"], errors="ignore"),
            formats=_FORMATS,
            note=f"The p-value is from DeLong's test of the AUC against that of {comparison.contenders[0].model}.",
            horizon=context.horizon,
        ),
        Chart("AUC by method", partial(_plot_auc, metrics)),
        Chart("Calibration by method", partial(_plot_calibration, calibration_bands)),
        Table(
            "Cost of each method",
            metrics[["model", *_COST_COLUMNS]],
            formats=_FORMATS,
            note="The time to score the holdout sample, including query planning.",
        ),
    ]
    summary = f"Each method is evaluated on the same {comparison.loans:,.0f} holdout loans, with the same LGD and EAD."
    return Section(_TITLE, " ".join([summary, *comparison.notes]), blocks, _check_challengers(comparison))


def _read_comparison(path: Path) -> Comparison | None:
    """Return None if the file is not a valid comparison."""
    try:
        return Comparison.model_validate(json.loads(path.read_bytes()))
    except ValueError:
        return None


def _check_challengers(comparison: Comparison) -> list[Finding]:
    champion, *challengers = comparison.contenders
    if not challengers:
        return []
    best = max(challengers, key=lambda challenger: challenger.auc)
    p_value = 1 if best.p_value is None else best.p_value
    is_better = best.auc - champion.auc > MIN_CHALLENGER_AUC_GAIN and p_value < SIGNIFICANCE_LEVEL
    conclusion = "A challenger ranks clearly better" if is_better else "No challenger ranks clearly better"
    text = (
        f"{conclusion}: the best, {best.model}, has an AUC of {best.auc:.3f} against the champion's "
        f"{champion.auc:.3f} (p = {p_value:.2g})."
    )
    return [create_finding(_TITLE, text, is_healthy=not is_better)]


def _plot_auc(metrics: pd.DataFrame) -> Plot:
    with create_canvas(y_label="Holdout AUC, with its 95% interval") as (plot, axes):
        plot_auc_intervals(axes, metrics, "model")
    return plot


def _plot_calibration(calibration_bands: pd.DataFrame) -> Plot:
    with create_canvas("Mean PD of each holdout decile", "Observed default rate") as (plot, axes):
        for (model_name, rows), color in zip(calibration_bands.groupby("model", sort=False), cycle(_COLORS)):
            axes.plot(rows["pd"], rows["default_rate"], "o-", linewidth=1, color=color, label=str(model_name))
        axes.axline((0, 0), slope=1, color=GRAY, linewidth=0.8, linestyle="--")
        axes.xaxis.set_major_formatter(PERCENT_FORMATTER)
        axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
    return plot
