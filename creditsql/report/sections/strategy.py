"""The approval rate, loss and profit by cut-off, and the adverse impact of the cut-off."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from creditsql.report.content import Block, Chart, Finding, Section, create_finding, join_names
from creditsql.report.context import ReportContext
from creditsql.report.rare_labels import RARE_LABELS_NOTE
from creditsql.report.table import Table, create_workbook_only_table
from creditsql.report.thresholds import MIN_ADVERSE_IMPACT_RATIO
from creditsql.stats.rare_values import MIN_SHARED_LOANS
from creditsql.validation.strategy import MIN_GROUP_LOANS, Cutoff, find_cutoff

_ADVERSE_IMPACT = "Adverse impact"
_MAX_DISPLAYED_GROUPS = 20
_APPROVAL_RATES = (1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)


def build_section(context: ReportContext) -> Section:
    validation = context.validation
    cutoff = validation.cutoff()
    all_cutoffs = validation.strategy()
    blocks: list[Block] = [
        Chart("Approval against risk", context.plots.strategy, note=f"The dashed line approves {cutoff}."),
        Chart("By cut-off", context.plots.cutoffs),
        _build_cutoff_table(context, all_cutoffs),
        create_workbook_only_table("Every cut-off", all_cutoffs),
    ]

    findings = []
    group_column = context.spec.settings.strategy.group
    if group_column and "group" not in validation.get_histogram():
        findings.append(Finding("untested", _ADVERSE_IMPACT, f"The loans have no column {group_column}."))
    elif group_column and validation.totals.cells["group"].isna().all():
        text = f"No group of {group_column} has {MIN_SHARED_LOANS} loans."
        findings.append(Finding("untested", _ADVERSE_IMPACT, text))
    elif group_column:
        groups = validation.adverse_impact()
        blocks.append(_build_adverse_impact_table(groups, group_column, cutoff, context.horizon))
        findings.append(_check_adverse_impact(groups, group_column, cutoff))

    summary = (
        f"The result of applying each cut-off to the {validation.main_sample} sample. "
        "A loan is approved if its score is at or above the cut-off."
    )
    if validation.has_outcomes:
        summary += " All of these loans were originated, so the results do not extend to declined applicants."
    return Section("Strategy", summary, blocks, findings)


def _build_cutoff_table(context: ReportContext, all_cutoffs: pd.DataFrame) -> Table:
    """Select the project's cut-off, the most profitable one, and one for each of `_APPROVAL_RATES`."""
    rows: dict[str, dict[Hashable, Any]] = {}
    if context.spec.settings.strategy.has_cutoff:
        rows["Project's cut-off"] = context.validation.at_cutoff().to_dict()
    if "profit" in all_cutoffs and all_cutoffs["profit"].max() > 0:
        rows["Most profit"] = find_cutoff(all_cutoffs, most_profit=True).to_dict()
    for approval_rate in _APPROVAL_RATES:
        rows[f"Approve {approval_rate:.0%}"] = find_cutoff(all_cutoffs, approval_rate=approval_rate).to_dict()
    labels = pd.Index(list(rows), name="choice")
    frame = pd.DataFrame(rows.values(), index=labels, columns=all_cutoffs.columns, dtype=float)
    frame = frame.drop(columns=["approved", "rejection_rate"]).reset_index()

    sentences = []
    if "profit" in all_cutoffs:
        sentences.append(
            "Profit is interest income minus funding cost and EL. It assumes no income on a defaulted loan and no "
            "prepayment."
        )
    histogram = context.validation.get_histogram()
    if "priced_loans" in histogram:
        unpriced_count = histogram["loans"].sum() - histogram["priced_loans"].sum()
        if unpriced_count > 0.5:  # would not be displayed as 0
            sentences.append(f"The monetary columns exclude {unpriced_count:,.0f} loans with a missing value.")
    return Table("Cut-offs", frame, note=" ".join(sentences), horizon=context.horizon)


def _build_adverse_impact_table(groups: pd.DataFrame, group_column: str, cutoff: Cutoff, horizon: str) -> Table:
    is_highlighted = _has_adverse_impact(groups)
    size_ranks = groups["loans"].rank(method="first", ascending=False)
    is_displayed = is_highlighted | (size_ranks <= _MAX_DISPLAYED_GROUPS)
    note = (
        f"Approval rates by {group_column}, which is not a model input, over all samples, at {cutoff}. "
        f"The ratio is relative to the group with the highest approval rate. {RARE_LABELS_NOTE}"
    )
    if not is_displayed.all():
        note += f" The page shows the {_MAX_DISPLAYED_GROUPS} largest groups and any that are highlighted."
    return Table(
        _ADVERSE_IMPACT,
        groups,
        excerpt=groups[is_displayed],
        bar_columns=["approval_rate"],
        highlight=is_highlighted[is_displayed],
        note=note,
        horizon=horizon,
    )


def _has_adverse_impact(groups: pd.DataFrame) -> pd.Series[bool]:
    return (groups["adverse_impact_ratio"] < MIN_ADVERSE_IMPACT_RATIO) & (groups["loans"] >= MIN_GROUP_LOANS)


def _check_adverse_impact(groups: pd.DataFrame, group_column: str, cutoff: Cutoff) -> Finding:
    ratios = groups.loc[groups["loans"] >= MIN_GROUP_LOANS, "adverse_impact_ratio"].dropna()
    if len(ratios) < 2:
        text = f"Fewer than two groups of {group_column} have enough loans and approvals to compare."
        return Finding("untested", _ADVERSE_IMPACT, text)
    affected_groups = groups.loc[_has_adverse_impact(groups), "group"].tolist()
    text = f"At {cutoff}, the lowest adverse impact ratio among the groups of {group_column} is {ratios.min():.2f}."
    if affected_groups:
        text += f" The four-fifths rule fails for {join_names(affected_groups)}."
    return create_finding(_ADVERSE_IMPACT, text, is_healthy=not affected_groups)
