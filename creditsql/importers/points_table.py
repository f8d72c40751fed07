"""Reads the rows of a points table from CSV or Excel."""

from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.config.data import ReaderOptions
from creditsql.errors import DataError
from creditsql.features.feature import MAX_BIN_VALUE
from creditsql.models.tables import BASE_ROW
from creditsql.readers.opening import open_source
from creditsql.readers.source import ReadSchema
from creditsql.schema.data_type import DataType
from creditsql.schema.names import find_name, normalize_name

SCORECARDPY_SEPARATOR = "%,%"  # joins the intervals or categories of one bin

# For each field, the accepted column headings in order of precedence.
_HEADINGS = {
    "feature": ("feature", "variable", "characteristic"),
    "bin": ("bin", "attribute"),
    "points": ("points", "score"),
    "loans": ("loans", "count"),
    "defaults": ("defaults", "bad"),
}
_REQUIRED_FIELDS = ("feature", "bin", "points")
_TEXT_FIELDS = ("feature", "bin")
_BASE_ROW_NAMES = (BASE_ROW, "basepoints", "base score", "intercept", "(intercept)", "constant", "base")
_BASE_ROW_LABELS = ("", "all loans", "nan", "na", "-")
_MAX_LISTED_COLUMNS = 12


class PointsRow(NamedTuple):
    """One bin of a points table. The counts are 0 if the table has none."""

    label: str
    points: float
    loans: float = 0
    defaults: float = 0


@dataclass(frozen=True)
class PointsTable:
    """A points table whose bin labels are not yet parsed.

    Attributes:
        name: The file name, for messages.
        features: The rows of each feature.
        base_points: The points that every loan gets, if the table has such a row.
        is_scorecardpy: Whether the labels follow scorecardpy's conventions.
    """

    name: str
    features: dict[str, list[PointsRow]]
    base_points: float | None
    is_scorecardpy: bool


def read_points_table(path: Path, options: ReaderOptions) -> PointsTable:
    """Read the points table in the file at `path`.

    Raises:
        DataError: If a required column is absent, a row lacks its feature, bin or points, or there are no bins or
            several rows of base points.
    """
    headings, records = _read_records(path, options)
    features: dict[str, list[PointsRow]] = {}
    base_points = []
    name = ""
    for record in records:
        label, points = record["bin"], record["points"]
        if label is None and points is None and not record["feature"]:
            continue
        name = (record["feature"] or "").strip() or name  # a feature is often named only on its first row
        if not name or points is None or not isfinite(points) or abs(points) > MAX_BIN_VALUE:
            raise DataError(
                f"In {path.name}, the bin {label!r} of {name!r} needs a feature name, and points between "
                f"{-MAX_BIN_VALUE:,} and {MAX_BIN_VALUE:,}."
            )
        if _is_base_row(name, label or ""):
            base_points.append(points)
        elif not (label or "").strip():
            raise DataError(f"In {path.name}, a row of {name!r} has no bin. For missing values, write Missing.")
        else:
            row = PointsRow(label, points, record.get("loans") or 0, record.get("defaults") or 0)
            features.setdefault(find_name(name, features) or name, []).append(row)
    if not features:
        raise DataError(f"{path.name} must have a row for each bin, but has none.")
    if len(base_points) > 1:
        raise DataError(f"{path.name} must have at most one row of base points, but has {len(base_points)}.")
    return PointsTable(
        name=path.name,
        features=features,
        base_points=base_points[0] if base_points else None,
        is_scorecardpy=_is_scorecardpy_table(headings, records),
    )


def _read_records(path: Path, options: ReaderOptions) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """Return the heading of each field that the file has, and its rows keyed by field."""
    with DuckDBEngine() as engine:
        source = open_source(engine, path, options.replace(sheet=options.sheet or _find_scorecard_sheet(path)))
        headings = _match_headings(path, source.names)
        data_types: dict[str, DataType | None] = {
            heading: "text" if field in _TEXT_FIELDS else "number" for field, heading in headings.items()
        }
        relation = source.read_typed(ReadSchema(data_types)).relation
        table = engine.fetch_arrow(f"FROM {relation.to_text()}")
    return headings, table.select(list(headings.values())).rename_columns(list(headings)).to_pylist()


def _match_headings(path: Path, column_names: list[str]) -> dict[str, str]:
    headings: dict[str, str] = {}
    for field, candidates in _HEADINGS.items():
        for candidate in candidates:
            if heading := find_name(candidate, column_names):
                headings.setdefault(field, heading)
    for field in _REQUIRED_FIELDS:
        if field not in headings:
            raise DataError(
                f"{path.name} has no column {field!r}. A points table needs the columns feature, bin and points, "
                f"but this file has: {', '.join(column_names[:_MAX_LISTED_COLUMNS])}."
            )
    return headings


def _is_base_row(feature_name: str, label: str) -> bool:
    has_base_name = find_name(feature_name, _BASE_ROW_NAMES) is not None
    return has_base_name and normalize_name(label) in (*_BASE_ROW_LABELS, normalize_name(feature_name))


def _is_scorecardpy_table(headings: dict[str, str], records: list[dict[str, Any]]) -> bool:
    if normalize_name(headings["feature"]) != "variable":
        return False
    has_base_row = any(normalize_name(record["feature"] or "") == "basepoints" for record in records)
    return has_base_row or any(SCORECARDPY_SEPARATOR in (record["bin"] or "") for record in records)


def _find_scorecard_sheet(path: Path) -> str | None:
    """Return the sheet named Scorecard, which the report's workbook has among many others."""
    from python_calamine import CalamineError, CalamineWorkbook

    if path.suffix != ".xlsx":
        return None
    try:
        return find_name("Scorecard", CalamineWorkbook.from_path(path).sheet_names)
    except CalamineError, OSError:  # the Excel reader reports the cause
        return None
