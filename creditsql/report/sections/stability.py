"""The population stability of the portfolio, its rating migration and its back-test."""

from collections.abc import Iterator

import pandas as pd

from creditsql.report.content import Block, Finding, HeatMap, Section, create_finding, format_date, join_names
from creditsql.report.context import ReportContext
from creditsql.report.rare_labels import omit_rare_segments
from creditsql.report.sections.calibration import check_calibration, is_pd_underestimated
from creditsql.report.table import MAX_DISPLAYED_DATES, MAX_DISPLAYED_SEGMENT_VALUES, Table, create_workbook_only_table
from creditsql.report.thresholds import DRIFTING_PSI, MIN_PSI_LOANS, SHIFTED_PSI
from creditsql.report.warehouse import PublishedWarehouse
from creditsql.validation.calibration import add_p_values

_TITLE = "Stability"
_SCORE = "score"  # the value of the column `feature` on the rows that describe the score
_MAX_HEAT_MAP_ROWS = 30
_MAX_BIN_PANELS = 4


def build_section(context: ReportContext) -> Section | None:
    warehouse = context.warehouse
    blocks = [*_iter_psi_blocks(warehouse), *_iter_migration_blocks(warehouse)]
    findings = list(_check_psi(warehouse.read_latest_date("stability")))

    backtest = _read_backtest(warehouse)
    if not backtest.empty:
        latest_backtest = backtest[backtest["as_of"] == backtest["as_of"].max()]
        table = Table(
            "Back-test",
            backtest,
            excerpt=latest_backtest,
            bar_columns=["pd", "default_rate"],
            highlight=is_pd_underestimated(latest_backtest),
            note="On the portfolio loans whose outcome is known.",
            horizon=context.horizon,
        )
        blocks.append(table)
        # If the portfolio is the training data, the holdout sample is a better test of calibration.
        if not warehouse.read_latest_date("portfolio_summary")["is_backtest"].any():
            findings.append(check_calibration("Back-test", latest_backtest, context.horizon))
    if not blocks:
        return None
    summary = (
        "The population stability index (PSI) compares the distribution of the portfolio with that of the training "
        f"sample over all bins, including missing and unseen values. A PSI below {DRIFTING_PSI:.2f} is stable, and "
        f"one above {SHIFTED_PSI} is a significant shift. A share of zero counts as 0.01%."
    )
    return Section(_TITLE, summary, blocks, findings)


def _iter_psi_blocks(warehouse: PublishedWarehouse) -> Iterator[Block]:
    latest_psi = warehouse.read_latest_date("stability")
    if latest_psi.empty or latest_psi["psi"].isna().all():  # an imported scorecard may have no training counts
        return
    features = latest_psi.sort_values("psi", ascending=False)["feature"].tolist()
    features.sort(key=lambda feature: feature != _SCORE)  # the score first
    psi_by_date = warehouse.read_all_dates("stability").sort_values(["as_of", "feature"])
    yield _build_psi_heat_map(psi_by_date, features)
    yield create_workbook_only_table("PSI", psi_by_date)

    psi_by_segment = omit_rare_segments(warehouse.read_latest_date("segment_stability"))
    if not psi_by_segment.empty:
        yield Table(
            "PSI by segment",
            psi_by_segment,
            excerpt=_find_least_stable_segments(psi_by_segment),
            bar_columns=["score_psi", "feature_psi"],
            note="The segments with the highest score PSI against the whole training sample, at the latest date.",
        )
    yield _build_bin_share_table(warehouse.read_latest_date("bin_counts"), features[:_MAX_BIN_PANELS])


def _build_psi_heat_map(psi_by_date: pd.DataFrame, features: list[str]) -> HeatMap:
    matrix = psi_by_date.pivot_table("psi", index="feature", columns="as_of")
    matrix = matrix.loc[features[:_MAX_HEAT_MAP_ROWS]].iloc[:, -MAX_DISPLAYED_DATES:]
    note = ""
    if len(features) > _MAX_HEAT_MAP_ROWS:
        note = f"The score and the {_MAX_HEAT_MAP_ROWS - 1} least stable features."
    return HeatMap(
        "PSI by date",
        matrix.rename(columns=format_date).rename_axis(index=None),
        number_format="ratio",
        color_limit=SHIFTED_PSI,
        is_high_adverse=True,
        note=note,
        width="half" if len(matrix.columns) < 3 else "full",
    )


def _build_bin_share_table(bin_counts: pd.DataFrame, displayed_features: list[str]) -> Table:
    bins = bin_counts.sort_values(["feature", "bin_number"])
    displayed_bins = pd.concat(bins[bins["feature"] == feature] for feature in displayed_features)
    has_loans = displayed_bins["share"] + displayed_bins["training_share"] > 0
    return Table(
        "Shares by bin",
        bins,
        excerpt=displayed_bins.loc[has_loans, ["feature", "bin", "training_share", "share", "psi"]],
        split_by="feature",
        bar_columns=["training_share", "share"],
        note="The score and the least stable features, at the latest date.",
        width="half",
    )


def _find_least_stable_segments(psi_by_segment: pd.DataFrame) -> pd.DataFrame:
    """Return the segment values with the highest score PSI, each with its least stable feature."""
    keys = ["segment", "value", "loans"]
    rows = psi_by_segment[psi_by_segment["loans"] >= MIN_PSI_LOANS].fillna({"value": "Missing"})
    rows = rows.sort_values("psi", ascending=False)
    is_score = rows["feature"] == _SCORE
    is_segment_column = rows["feature"] == rows["segment"]  # constant within a segment value, so its PSI is high

    score_rows = rows.loc[is_score, [*keys, "psi"]].head(MAX_DISPLAYED_SEGMENT_VALUES)
    score_rows = score_rows.rename(columns={"psi": "score_psi"})
    feature_rows = rows.loc[~is_score & ~is_segment_column, [*keys, "feature", "psi"]].drop_duplicates(keys)
    feature_rows = feature_rows.rename(columns={"feature": "least_stable_feature", "psi": "feature_psi"})
    return score_rows.merge(feature_rows, how="left", on=keys)


def _iter_migration_blocks(warehouse: PublishedWarehouse) -> Iterator[Block]:
    # The view `rating_migration` self-joins the loans, so do not read it unless there are two dates.
    if len(warehouse.read_all_dates("portfolio_summary")) < 2:
        return
    migrations = warehouse.read_latest_date("rating_migration")
    if migrations.empty:
        return
    rated_migrations = migrations.dropna(subset=["from_rating", "rating"]).astype({"from_rating": int, "rating": int})
    if not rated_migrations.empty:
        counts = rated_migrations.pivot_table("loans", index="from_rating", columns="rating", aggfunc="sum")
        shares = counts.div(counts.sum(axis=1), axis=0).rename_axis(index="From rating")
        note = (
            f"Loans rated on both dates, from {format_date(migrations['from_date'].max())} (rows) "
            f"to {format_date(migrations['as_of'].max())} (columns). Each row sums to 100%."
        )
        yield HeatMap("Rating migration", shares, note=note)
    yield create_workbook_only_table("Migration in loans", migrations.sort_values(["from_rating", "rating"]))


def _read_backtest(warehouse: PublishedWarehouse) -> pd.DataFrame:
    backtest = warehouse.read_all_dates("backtest")
    if backtest.empty:
        return backtest
    return add_p_values(backtest.dropna(subset=["rating", "pd"]).sort_values(["as_of", "rating"]))


def _check_psi(latest_psi: pd.DataFrame) -> Iterator[Finding]:
    if latest_psi.empty:
        return
    if latest_psi["psi"].isna().all():
        yield Finding("untested", _TITLE, "The imported model has no training counts to compare the portfolio with.")
        return
    if latest_psi["loans"].max() < MIN_PSI_LOANS:
        text = f"The portfolio has fewer than {MIN_PSI_LOANS} loans, so PSI is dominated by sampling error."
        yield Finding("untested", _TITLE, text)
        return
    psi_by_feature = latest_psi.set_index("feature")["psi"].sort_values(ascending=False)
    if _SCORE in psi_by_feature:
        yield _check_score_psi(psi_by_feature.pop(_SCORE))
    if not psi_by_feature.empty:
        yield _check_feature_psi(psi_by_feature)


def _check_score_psi(psi: float) -> Finding:
    if psi < DRIFTING_PSI:
        assessment = "stable"
    elif psi > SHIFTED_PSI:
        assessment = "a significant shift"
    else:
        assessment = "a moderate shift"
    text = f"The PSI of the score is {psi:.3f}: {assessment}."
    return create_finding("Score stability", text, is_healthy=psi < DRIFTING_PSI)


def _check_feature_psi(psi_by_feature: pd.Series[float]) -> Finding:
    """`psi_by_feature` must be in descending order."""
    unstable_features = [f"{feature} ({psi:.2f})" for feature, psi in psi_by_feature.items() if psi >= DRIFTING_PSI]
    if unstable_features:
        text = f"PSI is {DRIFTING_PSI:.2f} or more for {join_names(unstable_features)}."
    else:
        text = f"The highest PSI is {psi_by_feature.iloc[0]:.3f}, for {psi_by_feature.index[0]}."
    return create_finding("Feature stability", text, is_healthy=not unstable_features)
