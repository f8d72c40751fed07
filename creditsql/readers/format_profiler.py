"""Counts the notations that the values of text columns use, with `sql/readers/profile_formats.sql`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from creditsql.backends.engine import Engine
from creditsql.readers.column_formats import Parser
from creditsql.sqlgen.nodes import Sql, quote_identifier
from creditsql.sqlgen.templates import render_sql

# 7, 7.0, $7 or 7e3, 7.5, 7,5 and 7.500
NUMBER_NOTATIONS = ("integer", "point_zero", "unmarked", "point", "comma", "either_mark")
# 2020-01-31, Jan-20, 31/01/2020, 01/31/2020 and 01/02/2020
DATE_NOTATIONS = ("iso", "date", "day_first", "month_first", "either_order")
_AMBIGUOUS_YEAR_COUNT = 10


class ValuePattern(NamedTuple):
    """The values of one column that share a notation and the flags below."""

    notation: str
    is_formatted: bool  # a plain cast cannot parse it
    is_code: bool  # digits with a leading zero, or too many digits for a number
    has_percent: bool
    is_zero: bool
    is_zero_or_one: bool
    has_ambiguous_year: bool  # a two-digit year that is either in the near future or almost a century ago
    currency: str  # as it is written, or ""
    unit: str  # of text that is a number with any other unit, in lower case, or ""
    value_count: int
    distinct_count: int
    example: str
    geometric_mean: float | None


def get_ambiguous_year_range() -> tuple[int, int]:
    """Return the bounds of the ambiguous two-digit years: the first is exclusive and the second inclusive."""
    current_year = date.today().year % 100
    return current_year, current_year + _AMBIGUOUS_YEAR_COUNT


@dataclass(frozen=True)
class FormatProfiler:
    """Runs the profiling queries on one relation."""

    engine: Engine
    source: Sql
    missing_pattern: str
    date_columns: frozenset[str]  # in these columns 20111201 is a date

    def profile_columns(self, names: Sequence[str], row_limit: int | None) -> dict[str, list[ValuePattern]]:
        """Return the value patterns of each named column, in the first `row_limit` rows or in all rows."""
        patterns: dict[str, list[ValuePattern]] = {name: [] for name in names}
        if not names:
            return patterns
        query = render_sql(
            "readers/profile_formats.sql",
            columns=list(map(quote_identifier, names)),
            date_indexes=[index for index, name in enumerate(names) if name in self.date_columns],
            source=self.source,
            row_limit=row_limit,
            missing_pattern=self.missing_pattern,
            ambiguous_years=get_ambiguous_year_range(),
        )
        for column_index, *fields in self.engine.run_query(query):
            patterns[names[column_index]].append(ValuePattern(*fields))
        return patterns

    def has_more_rows_than(self, row_count: int) -> bool:
        return bool(self.engine.run_query(f"SELECT 1 FROM {self.source.to_text()} LIMIT 1 OFFSET {row_count}"))

    def find_unconfirmed_columns(self, parsers: Mapping[str, Parser]) -> list[str]:
        """Return the columns that need a full profile: all but those whose plain parser accepts every value."""
        plain_parsers = {name: parser for name, parser in parsers.items() if parser in ("integer", "plain", "iso")}
        is_confirmed = {}
        if plain_parsers:
            query = render_sql(
                "readers/confirm_parsers.sql",
                columns=[(quote_identifier(name), parser) for name, parser in plain_parsers.items()],
                source=self.source,
                missing_pattern=self.missing_pattern,
            )
            (row,) = self.engine.run_query(query)
            is_confirmed = dict(zip(plain_parsers, row, strict=True))
        return [name for name in parsers if not is_confirmed.get(name)]
