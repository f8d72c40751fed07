"""Removes the segment values, groups and vintages of fewer than `MIN_SHARED_LOANS` loans from the report's inputs."""

from dataclasses import replace

import pandas as pd

from creditsql.stats.rare_values import MIN_SHARED_LOANS
from creditsql.validation.calibration import label_vintages
from creditsql.validation.results import Validation

RARE_LABELS_NOTE = f"Rows with fewer than {MIN_SHARED_LOANS} loans are omitted."


def omit_rare_labels(validation: Validation) -> Validation:
    """Return `validation` without rare labels. Their loans still count in every total that is not by that label."""
    totals = validation.totals
    cells, segments = totals.cells, totals.segments
    if "group" in cells:
        cells = cells.assign(group=cells["group"].where(_is_shared(cells, [cells["group"]])))
    if not segments.empty:
        segments = segments[_is_shared(segments, [segments["segment"], segments["value"]])]
    vintages = _omit_rare_vintages(totals.vintages)
    return replace(validation, totals=replace(totals, cells=cells, segments=segments, vintages=vintages))


def omit_rare_segments(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of a published summary by segment value whose `loans` is at least `MIN_SHARED_LOANS`."""
    return summary if summary.empty else summary[summary["loans"] >= MIN_SHARED_LOANS]


def _omit_rare_vintages(vintages: pd.DataFrame) -> pd.DataFrame:
    """Repeat until no row is removed, because the length of a vintage depends on the remaining months."""
    while not vintages.empty:
        is_shared = _is_shared(vintages, [label_vintages(vintages, None)])
        if is_shared.all():
            break
        vintages = vintages[is_shared]
    return vintages


def _is_shared(totals: pd.DataFrame, keys: list[pd.Series[str]]) -> pd.Series[bool]:
    """Return whether each row's `keys` have at least `MIN_SHARED_LOANS` loans over all samples."""
    return totals["records"].groupby(keys).transform("sum") >= MIN_SHARED_LOANS
