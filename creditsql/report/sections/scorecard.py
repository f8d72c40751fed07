"""The scorecard and the rating scale."""

from creditsql.report.content import Section
from creditsql.report.context import ReportContext
from creditsql.report.table import Table


def build_section(context: ReportContext) -> Section:
    spec = context.spec
    rating_scale = Table(
        "Rating scale",
        context.model.rating_scale(),
        formats={"pd_from": "plain", "pd_to": "plain"},
        note="Each rating includes its lower PD bound and excludes its upper bound.",
        horizon=context.horizon,
        width="half",
    )
    if spec.scorecard is None:
        pd_expression = spec.settings.pd.given
        source = f"PD is user-supplied ({pd_expression})" if pd_expression else "The model predicts PD directly"
        summary = f"{source}, so there is no scorecard. The score is derived from the PD."
        return Section("Ratings", summary, [rating_scale])

    min_score, max_score = spec.scorecard.score_range
    summary = (
        f"The score is the sum of the points of one bin from each table of the scorecard, and ranges from "
        f"{min_score:g} to {max_score:g}. A higher score means lower risk, and each score maps to one probability of "
        "default (PD)."
    )
    if spec.imported:
        summary += f" The scorecard was imported from {spec.imported}."
    return Section("The card", summary, [_build_points_table(context), rating_scale])


def _build_points_table(context: ReportContext) -> Table:
    """`creditsql import` finds this worksheet by its title."""
    points = context.model.scorecard()
    point_ranges = points.groupby("feature")["points"].agg(["min", "max"])
    return Table(
        "Scorecard",
        points,
        excerpt=points[["feature", "bin", "points"]],
        split_by="feature",
        panel_notes={str(feature): f"{low:g} to {high:g}" for feature, low, high in point_ranges.itertuples()},
        note="A square bracket includes the bound, and a parenthesis excludes it.",
        width="third",
    )
