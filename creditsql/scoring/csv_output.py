"""Escapes the text in CSV output that a spreadsheet would evaluate as a formula. Numbers are left unchanged."""

import re

from creditsql.backends.engine import Engine
from creditsql.sqlgen.nodes import Sql
from creditsql.sqlgen.templates import render_sql

# Python's `re` and DuckDB's RE2 interpret these patterns alike.
_FORMULA_PATTERN = re.compile(r"^\s*[-+=@]", re.ASCII)
_NUMBER_PATTERN = re.compile(r"\s*[-+]([\d.,]*|[\d.]+[eE][-+]?\d+)%?\s*", re.ASCII)  # or a sign alone
_TEXT_PREFIX = "'"
_TEXT_SQL_TYPES = ("VARCHAR", "BLOB")  # Parquet stores an ENUM as VARCHAR


def escape_formula(text: str) -> str:
    """Return `text`, after an apostrophe if a spreadsheet would evaluate it."""
    is_formula = _FORMULA_PATTERN.match(text) and not _NUMBER_PATTERN.fullmatch(text)
    return _TEXT_PREFIX + text if is_formula else text


def build_csv_query(engine: Engine, scores: Sql) -> Sql:
    """Return a query of the Parquet view `scores`, with `escape_formula` applied to its column names and its text."""
    sql_types = engine.describe_columns(f"FROM {scores.to_text()}")
    return render_sql(
        "scoring/csv_output.sql",
        scores=scores,
        columns=[(name, escape_formula(name), sql_type in _TEXT_SQL_TYPES) for name, sql_type in sql_types.items()],
        formula_pattern=_FORMULA_PATTERN.pattern,
        number_pattern=_NUMBER_PATTERN.pattern,
        text_prefix=_TEXT_PREFIX,
    )
