"""The published exposure, PD and expected loss of the portfolio."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from creditsql.plots.style import (
    BLUE,
    LIGHT_BLUE,
    MONEY_FORMATTER,
    PERCENT_FORMATTER,
    RED,
    Plot,
    compute_score_edges,
    create_canvas,
    format_money,
    label_ticks,
)
from creditsql.report.content import Block, Chart, Finding, KeyFigure, Section, create_untested_section, format_date
from creditsql.report.context import ReportContext
from creditsql.report.rare_labels import RARE_LABELS_NOTE, omit_rare_segments
from creditsql.report.table import MAX_DISPLAYED_DATES, MAX_DISPLAYED_SEGMENT_VALUES, Table

_TITLE = "Portfolio"
_DISPLAYED_COLUMNS = ["loans", "amount", "ead", "pd", "pd_by_exposure", "lgd", "el", "el_rate"]


def build_section(context: ReportContext) -> Section:
    warehouse = context.warehouse
    by_date = warehouse.read_all_dates("portfolio_summary")
    if by_date.empty:
        reason = "The portfolio has not been scored. Run `creditsql refresh`."
        return create_untested_section(_TITLE, reason, topic="Portfolio and stability")
    by_date = by_date.sort_values("as_of")
    by_rating = warehouse.read_latest_date("rating_summary").sort_values("rating")
    by_segment = omit_rare_segments(warehouse.read_latest_date("segment_summary"))
    totals = by_date.iloc[-1]
    # The model that scored the portfolio may have another horizon than the model in `context`.
    horizon = str(totals["horizon"]) if pd.notna(totals["horizon"]) else "not stated"
    has_el = pd.notna(totals["el"])
    bar_columns = ["el_rate" if has_el else "pd"]

    blocks: list[Block] = [Chart("Share by rating", partial(_plot_rating_shares, by_rating, horizon))]
    if len(by_date) == 1:
        blocks.append(Chart("Scores", partial(_plot_scores, warehouse.read_latest_date("score_summary"))))
    elif has_el:
        blocks.append(Chart("Expected loss over time", partial(_plot_el_by_date, by_date, horizon)))
    else:
        blocks.append(Chart("PD over time", partial(_plot_pd_by_date, by_date, horizon)))
    blocks.append(_build_date_table(by_date, horizon))
    rating_excerpt = by_rating.filter(["rating", "rating_label", *_DISPLAYED_COLUMNS])
    blocks.append(
        Table("Portfolio by rating", by_rating, excerpt=rating_excerpt, bar_columns=bar_columns, horizon=horizon)
    )
    if not by_segment.empty:
        blocks.append(_build_segment_table(by_segment, bar_columns, horizon))
    key_figures = list(_iter_key_figures(totals, horizon))
    return Section(_TITLE, _describe_portfolio(totals), blocks, _check_unscored_loans(totals), key_figures)


def _build_date_table(by_date: pd.DataFrame, horizon: str) -> Table:
    columns = ["as_of", *_DISPLAYED_COLUMNS]
    if by_date["defaulted_loans"].sum():
        columns += ["el_performing", "el_defaulted"]
    if by_date["unscored_loans"].sum():
        columns += ["unscored_loans", "unscored_amount"]
    if by_date["horizon"].nunique(dropna=False) > 1:
        columns.append("horizon")
    return Table("Portfolio by date", by_date, excerpt=by_date[columns].tail(MAX_DISPLAYED_DATES), horizon=horizon)


def _build_segment_table(by_segment: pd.DataFrame, bar_columns: list[str], horizon: str) -> Table:
    by_segment = by_segment.sort_values(["segment", "ead", "loans"], ascending=[True, False, False])
    largest_values = by_segment.groupby("segment").head(MAX_DISPLAYED_SEGMENT_VALUES)
    excerpt = largest_values[["segment", "value", *_DISPLAYED_COLUMNS]].sort_values(["segment", "value"])
    note = RARE_LABELS_NOTE
    if len(excerpt) < len(by_segment):
        note += f" The page shows the {MAX_DISPLAYED_SEGMENT_VALUES} largest values of each segment."
    return Table(
        "Portfolio by segment",
        by_segment,
        excerpt=excerpt.fillna({"value": "Missing"}),
        split_by="segment",
        bar_columns=bar_columns,
        note=note,
        horizon=horizon,
    )


def _describe_portfolio(totals: pd.Series[float]) -> str:
    status_counts = []
    if totals["closed_loans"]:
        status_counts.append(f"{totals['closed_loans']:,.0f} closed")
    if totals["defaulted_loans"]:
        status_counts.append(f"{totals['defaulted_loans']:,.0f} in default")
    text = f"{totals['loans']:,.0f} loans as of {format_date(totals['as_of'])}"
    text += f", of which {' and '.join(status_counts)}." if status_counts else "."
    if pd.notna(totals["el"]):
        text += (
            " Expected loss (EL) is the product of probability of default (PD), loss given default (LGD) and exposure "
            f"at default (EAD). The EL rate is EL divided by the loan amount. Basis: {totals['basis']}."
        )
        if totals["defaulted_loans"]:
            text += " The EL of a loan in default is LGD x EAD, whatever its PD."
    if totals["is_backtest"]:
        text += " No portfolio is configured, so these are the training data, scored as a back-test."
    return text


def _iter_key_figures(totals: pd.Series[float], horizon: str) -> Iterator[KeyFigure]:
    date_note = "Back-test" if totals["is_backtest"] else f"As of {format_date(totals['as_of'])}"
    horizon_note = f"Horizon: {horizon}"
    yield KeyFigure("Loans", f"{totals['loans']:,.0f}", date_note)
    if pd.notna(totals["ead"]):
        yield KeyFigure("Exposure (EAD)", format_money(totals["ead"]), str(totals["basis"]).capitalize())
    if pd.notna(totals["pd"]):
        yield KeyFigure("Mean PD", f"{totals['pd']:.2%}", horizon_note)
    if pd.notna(totals["el"]):
        yield KeyFigure("Expected loss", format_money(totals["el"]), horizon_note)
        yield KeyFigure("EL over amount", f"{totals['el_rate']:.2%}", horizon_note)


def _check_unscored_loans(totals: pd.Series[float]) -> list[Finding]:
    if not totals["unscored_loans"]:
        return []
    subject = f"{totals['unscored_loans']:,.0f} loans"
    if totals["unscored_amount"] > 0:
        subject += f", with an amount of {format_money(totals['unscored_amount'])},"
    return [Finding("attention", "Unscored loans", f"{subject} could not be fully scored. The totals exclude them.")]


def _plot_rating_shares(by_rating: pd.DataFrame, horizon: str) -> Plot:
    ratings = by_rating[by_rating["rating"].notna()]
    all_series = (("loans", "Loans", LIGHT_BLUE), ("ead", "Exposure", BLUE), ("el", f"EL (horizon: {horizon})", RED))
    series = [(ratings[column], label, color) for column, label, color in all_series if ratings[column].sum() > 0]
    with create_canvas("Rating", "Share of the portfolio") as (plot, axes):
        for series_index, (values, label, color) in enumerate(series):
            bar_width = 0.8 / len(series)
            left_edges = np.arange(len(ratings)) - 0.4 + series_index * bar_width
            axes.bar(left_edges, values / values.sum(), bar_width, align="edge", color=color, label=label)
        label_ticks(axes, ratings["rating"].astype(int).tolist(), max_labels=20)
        axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
    return plot


def _plot_el_by_date(by_date: pd.DataFrame, horizon: str) -> Plot:
    positions = range(len(by_date))
    with create_canvas("As of", f"Expected loss (horizon: {horizon})") as (plot, axes):
        if by_date["el_defaulted"].sum():
            performing_el = by_date["el_performing"].fillna(0)
            axes.bar(positions, performing_el, 0.7, color=BLUE, label="Performing")
            axes.bar(positions, by_date["el_defaulted"], 0.7, bottom=performing_el, color=RED, label="In default")
        else:
            axes.bar(positions, by_date["el"], 0.7, color=BLUE)
        label_ticks(axes, [format_date(as_of) for as_of in by_date["as_of"]], max_labels=4)
        axes.yaxis.set_major_formatter(MONEY_FORMATTER)
    return plot


def _plot_pd_by_date(by_date: pd.DataFrame, horizon: str) -> Plot:
    with create_canvas("As of", f"Mean PD (horizon: {horizon})") as (plot, axes):
        axes.bar(range(len(by_date)), by_date["pd"], 0.7, color=BLUE)
        label_ticks(axes, [format_date(as_of) for as_of in by_date["as_of"]], max_labels=4)
        axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
    return plot


def _plot_scores(by_score: pd.DataFrame) -> Plot:
    scores = by_score[by_score["score"].notna()]
    edges = compute_score_edges(scores["score"])
    shares, _ = np.histogram(scores["score"], edges, weights=scores["loans"] / scores["loans"].sum())
    with create_canvas("Score", "Share of loans") as (plot, axes):
        axes.stairs(shares, edges, color=BLUE, fill=True)
        axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
    return plot
