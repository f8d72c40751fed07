"""Feature selection: why each candidate is in the PD model or excluded from it."""

import pandas as pd

from creditsql.report.content import Block, HeatMap, Section
from creditsql.report.context import ReportContext
from creditsql.report.sections.pd_model import get_pd_coefficients
from creditsql.report.table import Table


def build_section(context: ReportContext) -> Section | None:
    development = context.spec.development
    if not development.candidates:
        return None
    candidates = context.model.selection().sort_values(["kept", "iv"], ascending=False, kind="stable")
    note = "On the training sample. IV, chi-squared, F and AUC are univariate."
    blocks: list[Block] = [Table("Candidates", candidates, bar_columns=["iv"], note=note)]

    correlations = development.correlations
    if correlations and len(correlations.features) > 1:
        names = list(correlations.features)
        matrix = pd.DataFrame(list(correlations.rows), index=names, columns=names)
        note = f"Between the WoE values of the {len(names)} leading candidates, with the selected features first."
        blocks.append(HeatMap("Correlation", matrix, "coarse", note=note))
    if development.combinations:
        combinations = context.model.combinations()
        combinations["features"] = combinations["features"].map(", ".join)
        blocks.append(Table("Combinations tried", combinations))
    scorecard = context.spec.scorecard
    if scorecard and scorecard.intercept is not None:
        blocks.append(Table("Coefficients", get_pd_coefficients(context)))

    selected_count = int(candidates["kept"].sum())
    summary = f"{selected_count} of the {len(candidates)} candidate features were selected for the PD model."
    return Section("Selection", summary, blocks)
