"""The published expected credit loss (ECL) by stage and scenario, its movement, and its assumptions."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from creditsql.config.finance import ProvisionSettings
from creditsql.models.default_curve import build_hazard_intervals
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.plots.style import (
    BLUE,
    GRAY,
    MONEY_FORMATTER,
    ORANGE,
    PERCENT_FORMATTER,
    RED,
    TEAL,
    Plot,
    create_canvas,
    format_money,
    label_ticks,
)
from creditsql.report.content import Block, BulletList, Chart, KeyFigure, Section, format_date
from creditsql.report.context import ReportContext
from creditsql.report.sections.finance_checks import check_unscored_loans, create_unpublished_section
from creditsql.report.table import MAX_DISPLAYED_DATES, Table, create_workbook_only_table
from creditsql.report.warehouse import PublishedWarehouse

_TITLE = "Provision"
_DISPLAYED_COLUMNS = ["loans", "exposure", "ecl", "coverage", "ecl_12m", "ecl_lifetime"]
_LABEL_BY_MOVEMENT = {
    "new_loans": "New",
    "closed_loans": "Closed",
    "stage_transfers": "Transfers",
    "remeasurement": "Remeasured",
}
_COLOR_BY_STAGE = {1: BLUE, 2: ORANGE, 3: RED}


def build_section(context: ReportContext) -> Section | None:
    settings = context.spec.settings.provision
    if settings is None:
        return None
    if not context.warehouse.has_latest_rows("provision_summary"):
        return create_unpublished_section(_TITLE)
    totals = context.warehouse.read_latest_date("provision_summary").iloc[0]
    assumptions = [*_describe_cash_flows(context.spec, settings), *_describe_provision_rules(context.spec, settings)]
    blocks = [
        *_iter_published_blocks(context.warehouse),
        *_iter_default_curve_blocks(context.spec),
        BulletList("Assumptions of the provision", assumptions, width="half"),
    ]
    findings = check_unscored_loans(_TITLE, totals, "ECL")
    if pd.isna(totals["coverage"]):
        return Section(_TITLE, "No loan with an exposure has a provision.", blocks, findings)
    summary = (
        f"The expected credit loss (ECL) under {totals['standard']} is {totals['ecl']:,.0f}, "
        f"on {totals['loans']:,.0f} open loans."
    )
    coverage_note = f"{totals['standard']}, {totals['coverage']:.2%} of exposure"
    key_figure = KeyFigure("Provision", format_money(totals["ecl"]), coverage_note)
    return Section(_TITLE, summary, blocks, findings, [key_figure])


def _iter_published_blocks(warehouse: PublishedWarehouse) -> Iterator[Block]:
    by_date = warehouse.read_all_dates("provision_summary").sort_values("as_of")
    by_reason = warehouse.read_latest_date("provision_by_reason").sort_values(["stage", "stage_reason"])
    movements = warehouse.read_all_dates("provision_movement").sort_values("as_of")

    yield Chart("Provision by stage", partial(_plot_ecl_by_stage, warehouse.read_all_dates("provision_by_stage")))
    if not movements.empty:
        yield Chart("Latest movement", partial(_plot_movement, movements.iloc[-1]))
    yield Table(
        "Provision by stage and reason",
        by_reason,
        excerpt=by_reason[["stage", "stage_reason", *_DISPLAYED_COLUMNS]],
        bar_columns=["coverage"],
    )
    yield Table("Provision by date", by_date, excerpt=by_date[["as_of", *_DISPLAYED_COLUMNS]].tail(MAX_DISPLAYED_DATES))
    if not movements.empty:
        yield Table(
            "Movement in the provision",
            movements,
            excerpt=movements.tail(MAX_DISPLAYED_DATES),
            formats=dict.fromkeys(["opening", *_LABEL_BY_MOVEMENT, "closing"], "money"),
            note="Stage transfers include the entire change in ECL of each loan whose stage changed.",
        )
    if warehouse.has_latest_rows("provision_by_scenario"):
        scenarios = warehouse.read_latest_date("provision_by_scenario").drop(columns="as_of").sort_values("ecl")
        note = "z is the systematic risk factor. A negative z is a downturn."
        yield Table("Scenarios", scenarios, bar_columns=["coverage"], note=note)


def _iter_default_curve_blocks(spec: ScoringSpec) -> Iterator[Block]:
    if spec.curve_points is None:
        return
    months = np.arange(max(spec.curve_points) + 1)
    cumulative_hazard = np.zeros(len(months))
    for interval in build_hazard_intervals(spec.curve_points):
        cumulative_hazard += interval.hazard * (np.clip(months, interval.start, interval.end) - interval.start)
    curve = pd.DataFrame({"months_on_book": months, "cumulative": 1 - np.exp(-cumulative_hazard)})

    note = "The cumulative default rate, with repaid loans treated as censored. It is scaled to each loan's PD."
    fitted_curve = spec.default_curve
    if fitted_curve:
        curve["observed"] = pd.Series([0, *fitted_curve.observed])
        note += f" Fitted on {fitted_curve.defaults:,.0f} defaults among {fitted_curve.loans:,.0f} loans."
    yield Chart("Default curve", partial(_plot_default_curve, curve), note=note)
    yield create_workbook_only_table("Default curve by month", curve)


def _describe_cash_flows(spec: ScoringSpec, provision: ProvisionSettings) -> Iterator[str]:
    loan_terms = spec.settings.loan_terms
    curve_settings = spec.settings.default_curve
    if curve_settings.is_constant:
        term_structure = "a constant hazard rate"
    elif spec.default_curve:
        term_structure = "the fitted default curve"
    else:
        term_structure = "the user-supplied default curve"
    start = "the reporting date" if curve_settings.behavioural else "origination"
    yield f"The PD (horizon: {spec.settings.horizon}) applies from {start}. Its term structure is {term_structure}."
    yield f"Repayment is {loan_terms.repayment}, with no prepayment."
    yield f"Losses are discounted at {provision.effective_rate or loan_terms.interest_rate}."


def _describe_provision_rules(spec: ScoringSpec, provision: ProvisionSettings) -> Iterator[str]:
    if provision.standard == "cecl":
        yield "Every loan carries lifetime ECL, whatever its stage."
    else:
        yield "Stage 1 carries 12-month ECL, and stage 2 lifetime ECL. Stage 3 has a PD of 1."
    if provision.origination_pd:
        condition = f"its PD is at least {provision.pd_ratio:g} times that expected at origination"
        if provision.min_pd_rise:
            condition += f", and {provision.min_pd_rise * 100:g} percentage points higher"
        yield f"A loan has a significant increase in credit risk (SICR), and is in stage 2, if {condition}."
    for stage, rule in ((2, provision.stage_2), (3, provision.stage_3)):
        if rule:
            yield f"The stage {stage} rule is: {rule}"
    if provision.recovery_cost or provision.recovery_months:
        yield (
            f"Recoveries cost {provision.recovery_cost or 0} of their amount, "
            f"and are received {provision.recovery_months or 0} months after default."
        )
    if provision.correlation and spec.settings.scenarios:
        forecast_months = provision.forecast_months
        period = f"the next {forecast_months} months" if forecast_months else "the remaining life"
        pd_type = "through-the-cycle" if provision.through_the_cycle else "point-in-time"
        yield f"Scenarios shift a {pd_type} PD over {period}, with an asset correlation of {provision.correlation}."


def _plot_default_curve(curve: pd.DataFrame) -> Plot:
    with create_canvas("Months on book", "Cumulative default rate") as (plot, axes):
        if "observed" in curve:
            axes.plot(curve["months_on_book"], curve["observed"], "o", color=GRAY, markersize=2.5, label="Kaplan-Meier")
        axes.plot(curve["months_on_book"], curve["cumulative"], color=BLUE, label="Curve")
        axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
    return plot


def _plot_ecl_by_stage(by_stage: pd.DataFrame) -> Plot:
    dates = sorted(by_stage["as_of"].unique())
    bar_bottoms = np.zeros(len(dates))
    with create_canvas("As of", "ECL") as (plot, axes):
        for stage, color in _COLOR_BY_STAGE.items():
            ecl_by_date = by_stage[by_stage["stage"] == stage].set_index("as_of")["ecl"]
            ecl = ecl_by_date.reindex(dates).fillna(0).to_numpy()
            axes.bar(range(len(dates)), ecl, 0.7, bottom=bar_bottoms, color=color, label=f"Stage {stage}")
            bar_bottoms = bar_bottoms + ecl
        label_ticks(axes, [format_date(as_of) for as_of in dates], max_labels=4)
        axes.yaxis.set_major_formatter(MONEY_FORMATTER)
    return plot


def _plot_movement(movement: pd.Series[float]) -> Plot:
    """Plot one row of `provision_movement` as a waterfall."""
    changes = movement[list(_LABEL_BY_MOVEMENT)].to_numpy(float)
    colors = [RED if change > 0 else TEAL for change in changes]
    period = f"{format_date(movement['from_date'])} to {format_date(movement['as_of'])}"
    with create_canvas(period, "Change in ECL") as (plot, axes):
        axes.bar(range(len(changes)), changes, 0.7, bottom=np.cumsum(changes) - changes, color=colors)
        axes.bar(len(changes), changes.sum(), 0.7, color=BLUE)
        axes.use_sticky_edges = False
        label_ticks(axes, [*_LABEL_BY_MOVEMENT.values(), "Total"])
        axes.yaxis.set_major_formatter(MONEY_FORMATTER)
    return plot
