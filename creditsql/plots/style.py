"""The colors, axes and tick formats that all charts share."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

BLUE = "#1f5fa8"
LIGHT_BLUE = "#c5d5e8"
ORANGE = "#d9822b"
TEAL = "#1a8a7a"
RED = "#c2412d"
GRAY = "#8792a2"
TEXT_COLOR = "#3c4858"
COLOR_BY_SAMPLE = {"training": GRAY, "holdout": BLUE, "history": BLUE, "later": ORANGE, "portfolio": TEAL}

_RC_PARAMS: dict[Any, Any] = {
    "font.size": 8.5,
    "text.color": TEXT_COLOR,
    "text.parse_math": False,  # a category may contain dollar signs
    "axes.edgecolor": "#c3cbd6",
    "axes.labelcolor": TEXT_COLOR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.titley": 1.0,  # a fixed position saves measuring the title against the ticks
    "grid.color": "#e3e8ee",
    "xtick.color": TEXT_COLOR,
    "ytick.color": TEXT_COLOR,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.handlelength": 1.3,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.7,
    "lines.markersize": 4,
    "svg.fonttype": "none",  # keep text as text elements, which the browser renders in its own font
    "svg.hashsalt": "creditsql",
}
_RIGHT_MARGIN = 0.22  # inches
_TOP_MARGIN = 0.3  # inches
_DEFAULT_MAX_LABELS = 8
_MAX_LABEL_LENGTH = 26
_MAX_HISTOGRAM_BINS = 36
_MONEY_UNITS = (("bn", 1e9), ("m", 1e6), ("k", 1e3))


class Plot(Figure):
    """A Matplotlib figure that a notebook displays without pyplot."""

    def to_svg(self) -> str:
        """Return the `<svg>` element, without the XML prolog, for embedding in HTML."""
        buffer = io.StringIO()
        with rc_context(_RC_PARAMS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser renders the text with its own fonts
            self.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        document = buffer.getvalue()
        return document[document.index("<svg") :]

    def _repr_svg_(self) -> str:
        return self.to_svg()


@contextmanager
def create_canvas(
    x_label: str = "",
    y_label: str = "",
    size: tuple[float, float] = (4.7, 3.0),
    margins: tuple[float, float] = (0.68, 0.5),
) -> Iterator[tuple[Plot, Axes]]:
    """Create a figure in the shared style. On exit, add a legend if any series has a label.

    Args:
        x_label: The label of the x axis.
        y_label: The label of the y axis.
        size: The width and height in inches.
        margins: The left and bottom margins in inches. They are fixed because automatic layout doubles the time.

    Yields:
        The figure and its axes.
    """
    width, height = size
    left_margin, bottom_margin = margins
    axes_width = 1 - (left_margin + _RIGHT_MARGIN) / width
    axes_height = 1 - (bottom_margin + _TOP_MARGIN) / height
    with rc_context(_RC_PARAMS):
        plot = Plot(figsize=size)
        axes = plot.add_axes((left_margin / width, bottom_margin / height, axes_width, axes_height))
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.xaxis.set_label_coords(0.5, 0.19 / height, plot.transFigure)
        axes.yaxis.set_label_coords(0.17 / width, 0.53, plot.transFigure)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        yield plot, axes
        legend_handles, _ = axes.get_legend_handles_labels()
        if legend_handles:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1.01), ncols=4, borderaxespad=0, borderpad=0.2)


def format_money(amount: float) -> str:
    """Format `amount` to four significant digits, with the suffix k, m or bn."""
    for suffix, unit in _MONEY_UNITS:
        if abs(amount) >= unit:
            return f"{amount / unit:,.4g}{suffix}"
    return f"{amount:,.4g}"


PERCENT_FORMATTER = FuncFormatter(lambda value, _: f"{value * 100:.4g}%")
MONEY_FORMATTER = FuncFormatter(lambda value, _: format_money(value))


def label_ticks(axes: Axes, labels: Sequence[object], max_labels: int = _DEFAULT_MAX_LABELS) -> None:
    """Label the x positions 0, 1, ... with at most `max_labels` evenly spaced items of `labels`."""
    stride = max(ceil(len(labels) / max_labels), 1)
    axes.set_xticks(range(0, len(labels), stride), [truncate_label(str(label)) for label in labels[::stride]])


def compute_score_edges(scores: ArrayLike) -> np.ndarray:
    """Return histogram edges for `scores`. The bin width is an integer, so each bin spans equally many scores."""
    values = np.asarray(scores, dtype=float)
    min_score, max_score = (values.min(), values.max()) if values.size else (0.0, 0.0)
    bin_width = max(np.ceil((max_score - min_score) / _MAX_HISTOGRAM_BINS), 1)
    return np.arange(min_score, max_score + bin_width + 1, bin_width)


def truncate_label(label: str) -> str:
    """Shorten `label` to fit an axis, and replace its unprintable characters with spaces."""
    printable = "".join(character if character.isprintable() else " " for character in label)
    if len(printable) <= _MAX_LABEL_LENGTH:
        return printable
    return f"{printable[: _MAX_LABEL_LENGTH - 1]}…"
