"""The charts of a validation. Each is a Matplotlib figure, which a notebook displays and `savefig` writes."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from creditsql.errors import ProjectError
from creditsql.plots.style import (
    BLUE,
    COLOR_BY_SAMPLE,
    GRAY,
    LIGHT_BLUE,
    MONEY_FORMATTER,
    ORANGE,
    PERCENT_FORMATTER,
    RED,
    TEXT_COLOR,
    Plot,
    compute_score_edges,
    create_canvas,
    label_ticks,
)
from creditsql.validation.losses import BAND_WIDTH, LABEL_BY_RATE

_MAX_POINTS = 300  # more points on one curve are not distinguishable
_MIN_APPROVAL_RATE = 0.02  # the bad rate of fewer loans is dominated by sampling error
_REFERENCE_LINE_STYLE: dict[str, Any] = {"color": GRAY, "linewidth": 0.8, "linestyle": (0, (4, 3))}
_MONEY_SERIES = (("profit", "Expected profit", BLUE), ("realised_profit", "Realised profit", GRAY), ("el", "EL", RED))


class ValidationTables(Protocol):
    """The members of `Validation` that the charts read."""

    @property
    def samples(self) -> list[str]: ...
    @property
    def main_sample(self) -> str: ...
    @property
    def has_outcomes(self) -> bool: ...
    def get_histogram(self) -> pd.DataFrame: ...
    def metrics(self) -> pd.DataFrame: ...
    def curves(self) -> pd.DataFrame: ...
    def gains(self) -> pd.DataFrame: ...
    def calibration(self) -> pd.DataFrame: ...
    def by_vintage(self) -> pd.DataFrame: ...
    def residuals(self) -> pd.DataFrame: ...
    def strategy(self) -> pd.DataFrame: ...
    def at_cutoff(self) -> pd.Series[float]: ...


class Plots:
    """The type of `Validation.plots`. A chart raises the same errors as the table that it plots.

    Args:
        validation: The results to plot.
        horizon: The description of the PD horizon, for axis labels.
    """

    def __init__(self, validation: ValidationTables, horizon: str | None) -> None:
        self._validation = validation
        self._horizon_label = f"horizon: {horizon or 'not stated'}"

    def roc(self) -> Plot:
        """Plot the receiver operating characteristic (ROC) of each sample, with its AUC in the legend."""
        auc_by_sample = self._validation.metrics().set_index("sample")["auc"]
        with create_canvas("Share of good loans declined", "Share of bad loans declined") as (plot, axes):
            for sample, points in self._iter_curves():
                label = sample.capitalize()
                if pd.notna(auc_by_sample[sample]):
                    label += f" {auc_by_sample[sample]:.3f}"
                _plot_from_origin(axes, points["share_of_goods"], points["share_of_bads"], sample, label)
            axes.plot([0, 1], [0, 1], **_REFERENCE_LINE_STYLE)
            _format_unit_square(axes)
        return plot

    def cap(self) -> Plot:
        """Plot the cumulative accuracy profile (CAP) of each sample, and that of a perfect model."""
        with create_canvas("Share of all loans, riskiest first", "Share of bad loans") as (plot, axes):
            for sample, points in self._iter_curves():
                _plot_from_origin(axes, points["share_of_loans"], points["share_of_bads"], sample, sample.capitalize())
            axes.plot([0, self._default_rate, 1], [0, 1, 1], color=GRAY, linewidth=0.8, linestyle=":", label="Perfect")
            axes.plot([0, 1], [0, 1], **_REFERENCE_LINE_STYLE)
            _format_unit_square(axes)
        return plot

    def precision_recall(self) -> Plot:
        """Plot the precision-recall curve of each sample, with bad loans as the positive class."""
        with create_canvas("Recall of bad loans", "Precision") as (plot, axes):
            for sample, points in self._iter_curves():
                color = COLOR_BY_SAMPLE[sample]
                axes.plot(points["share_of_bads"], points["precision"], color=color, label=sample.capitalize())
            axes.axhline(self._default_rate, **_REFERENCE_LINE_STYLE)
            _format_unit_square(axes)
        return plot

    def ks(self) -> Plot:
        """Plot the main sample's cumulative score distributions, and the Kolmogorov-Smirnov (KS) statistic."""
        points = self._filter_main_sample(self._curves)
        plotted_points = _downsample_curve(points)
        separation = (points["share_of_bads"] - points["share_of_goods"]).abs().fillna(0)
        ks_point = points.iloc[int(separation.argmax())]
        with create_canvas(f"Score ({self._validation.main_sample})", "Share at or below the score") as (plot, axes):
            axes.plot(plotted_points["score"], plotted_points["share_of_bads"], color=RED, label="Bad loans")
            axes.plot(plotted_points["score"], plotted_points["share_of_goods"], color=BLUE, label="Good loans")
            axes.plot(
                [ks_point["score"], ks_point["score"]],
                [ks_point["share_of_goods"], ks_point["share_of_bads"]],
                color=TEXT_COLOR,
                linewidth=1,
                label=f"KS {separation.max():.3f}",
            )
            axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
        return plot

    def gains(self) -> Plot:
        """Plot the default rate by decile and sample."""
        by_sample = self._validation.gains().groupby("sample", sort=False)
        bar_width = 0.8 / len(by_sample)
        with create_canvas("Decile, riskiest first", "Default rate") as (plot, axes):
            for sample_index, (sample, rows) in enumerate(by_sample):
                left_edges = rows["decile"] - 0.4 + sample_index * bar_width
                axes.bar(left_edges, rows["default_rate"], bar_width, align="edge", **_get_sample_style(str(sample)))
            axes.set_xticks(range(1, 11))
            axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
        return plot

    def scores(self) -> Plot:
        """Plot the main sample's score distributions of good and bad loans."""
        histogram = self._validation.get_histogram()
        edges = compute_score_edges(histogram["score"])
        bad_counts = histogram["defaults"].fillna(0)
        good_counts = histogram["loans"] - bad_counts
        with create_canvas(f"Score ({self._validation.main_sample})", "Share of loans") as (plot, axes):
            for class_label, color, counts in (("Good loans", BLUE, good_counts), ("Bad loans", RED, bad_counts)):
                if not counts.sum():
                    continue
                shares, _ = np.histogram(histogram["score"], edges, weights=counts / counts.sum())
                label = class_label if self._validation.has_outcomes else None
                axes.stairs(shares, edges, color=color, alpha=0.45, fill=True, label=label)
            axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
        return plot

    def calibration(self) -> Plot:
        """Plot the observed default rate of each rating against its mean PD."""
        table = self._validation.calibration()
        axis_limit = table["pd"].max() * 1.05
        with create_canvas(f"Mean PD of the rating ({self._horizon_label})", "Observed default rate") as (plot, axes):
            for sample, rows in table.groupby("sample", sort=False):
                axes.plot(rows["pd"], rows["default_rate"], "o-", linewidth=1, **_get_sample_style(str(sample)))
            axes.plot([0, axis_limit], [0, axis_limit], **_REFERENCE_LINE_STYLE)
            axes.xaxis.set_major_formatter(PERCENT_FORMATTER)
            axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
        return plot

    def default_by_vintage(self) -> Plot:
        """Plot the mean PD and the default rate by vintage."""
        table = self._validation.by_vintage()
        with create_canvas(f"Vintage ({self._horizon_label})", "Default rate") as (plot, axes):
            _plot_vintages(axes, table, predicted_column="pd", realised_column="default_rate")
            axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
        return plot

    def loss_by_vintage(self) -> Plot:
        """Plot the expected and the realised loss by vintage."""
        table = self._validation.by_vintage()
        if "realised_loss" not in table:
            raise ProjectError("Realised loss requires `recovered` in [lgd], and `amount` or `at_default` in [ead].")
        with create_canvas(f"Vintage ({self._horizon_label})", "Loss") as (plot, axes):
            _plot_vintages(axes, table, predicted_column="el", realised_column="realised_loss")
            axes.yaxis.set_major_formatter(MONEY_FORMATTER)
        return plot

    def residuals(self, measure: str = "lgd") -> Plot:
        """Plot the distribution of the residuals of `measure`: "recovery_rate", "lgd" or "ccf"."""
        table = self._validation.residuals()
        available_measures = table["measure"].unique().tolist()
        if measure not in available_measures:
            raise ProjectError(f"`measure` must be one of {', '.join(available_measures)}, got {measure!r}.")
        with create_canvas(f"{LABEL_BY_RATE[measure]}: realised minus predicted", "Share of defaults") as (plot, axes):
            for sample, rows in table[table["measure"] == measure].groupby("sample", sort=False):
                bands = np.rint(rows["residual_from"].to_numpy() / BAND_WIDTH).astype(int)
                shares = np.bincount(bands - bands.min(), rows["share"])
                edges = np.arange(bands.min(), bands.max() + 2) * BAND_WIDTH
                axes.stairs(shares, edges, linewidth=1.5, **_get_sample_style(str(sample)))
            axes.axvline(0, **_REFERENCE_LINE_STYLE)
            axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
        return plot

    def strategy(self) -> Plot:
        """Plot the bad rate of the approved loans against the approval rate."""
        table = _downsample_curve(self._validation.strategy(), "approval_rate")
        table = table[table["approval_rate"] >= min(_MIN_APPROVAL_RATE, table["approval_rate"].max())]
        with create_canvas("Approval rate", "Bad rate of approved loans") as (plot, axes):
            if self._validation.has_outcomes:
                axes.plot(table["approval_rate"], table["bad_rate"], color=BLUE, label="Observed")
            label = f"Mean PD ({self._horizon_label})"
            axes.plot(table["approval_rate"], table["expected_bad_rate"], color=ORANGE, linewidth=1.2, label=label)
            axes.axvline(self._validation.at_cutoff()["approval_rate"], **_REFERENCE_LINE_STYLE)
            axes.set_ylim(bottom=0)
            axes.xaxis.set_major_formatter(PERCENT_FORMATTER)
            axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
        return plot

    def cutoffs(self) -> Plot:
        """Plot profit and EL by cut-off score, or the approval rate if neither is available."""
        table = self._validation.strategy()
        stride = len(table) // (2 * _MAX_POINTS) + 1
        table = table.iloc[::stride]
        money_series = [(column, label, color) for column, label, color in _MONEY_SERIES if column in table]
        y_label = f"Over approved loans ({self._horizon_label})" if money_series else "Approval rate"
        with create_canvas("Cut-off score", y_label) as (plot, axes):
            if money_series:
                for column, label, color in money_series:
                    axes.plot(table["cutoff"], table[column], color=color, label=label)
                axes.yaxis.set_major_formatter(MONEY_FORMATTER)
            else:
                axes.plot(table["cutoff"], table["approval_rate"], color=BLUE)
                axes.yaxis.set_major_formatter(PERCENT_FORMATTER)
        return plot

    def folds(self, table: pd.DataFrame) -> Plot:
        """Plot the AUC and its interval for each row of `table`, a result of `cross_validation` or `walk_forward`."""
        key_column = table.columns[0]
        with create_canvas(key_column.capitalize(), "AUC, with its 95% interval") as (plot, axes):
            plot_auc_intervals(axes, table, key_column, label="Refitted")
            if "holdout" in self._validation.samples:
                holdout_auc = self._filter_main_sample(self._validation.metrics())["auc"].iloc[0]
                axes.axhline(holdout_auc, label="This model's holdout", **_REFERENCE_LINE_STYLE)
        return plot

    @cached_property
    def _curves(self) -> pd.DataFrame:
        return self._validation.curves()

    @property
    def _default_rate(self) -> float:
        """The default rate of the main sample, which is the precision when every loan is declined."""
        return float(self._filter_main_sample(self._curves)["precision"].iloc[-1])

    def _iter_curves(self) -> Iterator[tuple[str, pd.DataFrame]]:
        for sample, points in self._curves.groupby("sample", sort=False):
            yield str(sample), _downsample_curve(points)

    def _filter_main_sample(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["sample"] == self._validation.main_sample]


def plot_auc_intervals(axes: Axes, table: pd.DataFrame, key_column: str, label: str | None = None) -> None:
    """Plot `auc` for each row of `table`, over the interval from `auc_low` to `auc_high` if it has those columns.

    Args:
        axes: The axes to draw on.
        table: One row for each x position.
        key_column: The column that labels the x positions.
        label: The legend entry of the points.
    """
    if "auc_low" in table:
        lower_bounds = table["auc_low"].to_numpy(float)
        upper_bounds = table["auc_high"].to_numpy(float)
        axes.vlines(range(len(table)), lower_bounds, upper_bounds, color=LIGHT_BLUE, linewidth=5)
    axes.plot(table["auc"].to_numpy(float), "o", color=BLUE, label=label)
    axes.set_xlim(-0.5, len(table) - 0.5)
    label_ticks(axes, table[key_column].tolist())


def _get_sample_style(sample: str) -> dict[str, Any]:
    return {"color": COLOR_BY_SAMPLE[sample], "label": sample.capitalize()}


def _downsample_curve(points: pd.DataFrame, share_column: str = "share_of_loans") -> pd.DataFrame:
    """Keep about `_MAX_POINTS` rows, evenly spaced in `share_column` and including both ends."""
    is_kept = ~(points[share_column] * _MAX_POINTS).round().duplicated()
    is_kept.iloc[-1] = True
    return points[is_kept]


def _plot_from_origin(axes: Axes, x: pd.Series[float], y: pd.Series[float], sample: str, label: str) -> None:
    axes.plot(np.append(0, x), np.append(0, y), color=COLOR_BY_SAMPLE[sample], label=label)


def _format_unit_square(axes: Axes) -> None:
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(PERCENT_FORMATTER)
    axes.yaxis.set_major_formatter(PERCENT_FORMATTER)


def _plot_vintages(axes: Axes, table: pd.DataFrame, predicted_column: str, realised_column: str) -> None:
    axes.bar(range(len(table)), table[realised_column], 0.7, color=LIGHT_BLUE, label="Realised")
    axes.plot(table[predicted_column].to_numpy(), "o-", color=BLUE, label=f"Predicted ({predicted_column.upper()})")
    label_ticks(axes, table["vintage"].tolist(), max_labels=6)
