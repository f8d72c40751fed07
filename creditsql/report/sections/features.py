"""Each feature's distribution by outcome, with its default rate and weight of evidence."""

import pandas as pd

from creditsql.report.content import Section
from creditsql.report.context import ReportContext
from creditsql.report.table import Table

_BAR_COLUMNS = ("share_of_goods", "share_of_bads", "default_rate", "woe")


def build_section(context: ReportContext) -> Section | None:
    bins = context.model.binning_table()
    if bins.empty or not bins["defaults"].sum():
        return None
    good_counts = bins["loans"] - bins["defaults"]
    feature_totals = bins.assign(goods=good_counts).groupby("feature")[["goods", "defaults", "iv"]].transform("sum")
    bins = bins.assign(
        share_of_goods=good_counts / feature_totals["goods"],
        share_of_bads=bins["defaults"] / feature_totals["defaults"],
    )
    bins = bins.loc[feature_totals["iv"].sort_values(ascending=False, kind="stable").index]

    excluded_names = [candidate.name for candidate in context.spec.development.candidates if not candidate.kept]
    is_excluded = bins["feature"].isin(excluded_names)
    blocks = [
        _build_binning_table("Features in the model", bins[~is_excluded], is_collapsed=False),
        _build_binning_table("Candidates left out", bins[is_excluded], is_collapsed=True),
    ]
    summary = (
        "The distribution of good and bad training loans over each feature's bins, in descending order of information "
        "value (IV). The weight of evidence (WoE) is ln(share of goods / share of bads), so a positive WoE indicates "
        "below-average risk."
    )
    return Section("Features", summary, blocks)


def _build_binning_table(title: str, bins: pd.DataFrame, *, is_collapsed: bool) -> Table:
    information_values = bins.groupby("feature")["iv"].sum()
    return Table(
        title,
        bins,
        excerpt=bins.loc[bins["loans"] > 0, ["feature", "bin", "loans", *_BAR_COLUMNS, "points"]],
        bar_columns=_BAR_COLUMNS,
        split_by="feature",
        panel_notes={str(feature): f"IV {iv:.3f}" for feature, iv in information_values.items()},
        is_collapsed=is_collapsed,
    )
