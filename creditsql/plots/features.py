"""Charts of a model's features, for a notebook. The report shows the same values as bars inside its tables."""

import numpy as np
import pandas as pd

from creditsql.models.development import Correlations
from creditsql.plots.style import BLUE, ORANGE, PERCENT_FORMATTER, RED, TEAL, Plot, create_canvas, truncate_label


def plot_feature(binning_table: pd.DataFrame) -> Plot:
    """Plot the distribution of good and bad loans, the default rate and the weight of evidence (WoE) by bin.

    Args:
        binning_table: The rows of `Model.binning_table` for one feature. Empty bins are not plotted.
    """
    bins = binning_table[binning_table["loans"] > 0]
    positions = np.arange(len(bins))
    bad_counts = bins["defaults"]
    good_counts = bins["loans"] - bad_counts
    with create_canvas(size=(9.0, 1.0 + 0.3 * len(bins)), margins=(1.9, 0.5)) as (plot, share_axes):
        _, bottom, _, height = share_axes.get_position().bounds
        share_axes.set_position((0.21, bottom, 0.27, height))
        rate_axes = plot.add_axes((0.52, bottom, 0.21, height))
        woe_axes = plot.add_axes((0.77, bottom, 0.21, height))

        share_axes.barh(positions - 0.2, good_counts / good_counts.sum(), 0.4, color=BLUE, label="Good loans")
        share_axes.barh(positions + 0.2, bad_counts / bad_counts.sum(), 0.4, color=RED, label="Bad loans")
        rate_axes.barh(positions, bins["default_rate"], 0.7, color=ORANGE)
        woe_axes.barh(positions, bins["woe"], 0.7, color=[TEAL if woe > 0 else RED for woe in bins["woe"]])

        for axes, label in ((share_axes, "Share of each class"), (rate_axes, "Default rate"), (woe_axes, "WoE")):
            axes.set(xlabel=label, ylim=(len(bins) - 0.5, -0.5), yticks=[])
            axes.xaxis.set_label_coords(0.5, -0.3 / (height * plot.get_figheight()))
            axes.grid(axis="x")
        share_axes.set_yticks(positions, [truncate_label(label) for label in bins["bin"]])
        share_axes.grid(visible=False, axis="y")
        share_axes.xaxis.set_major_formatter(PERCENT_FORMATTER)
        rate_axes.xaxis.set_major_formatter(PERCENT_FORMATTER)
        woe_axes.set_title(f"{truncate_label(bins['feature'].iloc[0])}, IV {bins['iv'].sum():.3f}", loc="right")
    return plot


def plot_correlations(correlations: Correlations) -> Plot:
    """Plot a correlation matrix as a heat map."""
    labels = [truncate_label(name) for name in correlations.features]
    height = 3.2 + 0.2 * len(labels)
    with create_canvas(size=(height + 1, height), margins=(1.9, 1.9)) as (plot, axes):
        mesh = axes.pcolormesh(np.array(correlations.rows), cmap="RdBu", vmin=-1, vmax=1)
        plot.colorbar(mesh, ax=axes)
        centers = np.arange(len(labels)) + 0.5
        axes.set_xticks(centers, labels, rotation=90)
        axes.set_yticks(centers, labels)
        axes.invert_yaxis()
        axes.grid(visible=False)
    return plot
