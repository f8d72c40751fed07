"""How a stored column is converted to a data type."""

import re
from dataclasses import dataclass
from typing import Literal

from creditsql.config.data import Percent
from creditsql.features.profile import ColumnProfile
from creditsql.schema.data_type import DataType, is_integer_sql_type, map_sql_type

Origin = Literal[
    "comma_separated",
    "delimited",  # a text file with any other delimiter
    "workbook",
    "typed",  # a table, a data frame, Parquet or SAS
    "reworked",  # a query over a text file, whose ambiguous columns are still the file's text
]

# The branches of `sql/readers/typed.sql` and of `parse_plain` in `sql/readers/parsers.sql`.
Parser = Literal[
    "identity",
    "without_nan",
    "text",
    "category",  # text with normalised accents and spaces
    "code",  # a number as text
    "integer",
    "exact",  # a plain number, as an integer or a decimal that holds it without rounding
    "plain",  # a number that a cast can parse
    "plain_without_nan",
    "formatted_number",  # with grouping, a currency, parentheses or a per cent sign
    "iso",
    "formatted_date",
    "boolean",
    "flag",  # a boolean as 0 or 1
]

_MAX_EXACT_DECIMAL_DIGITS = 15


@dataclass(frozen=True)
class AmbiguousValue:
    """A value that cannot be parsed, or that can be parsed in two ways."""

    example: str
    problem: str  # completes the sentence "Column 'x' holds 'example' on line 7, ..."
    location: str | None = None  # None to search the source for `example`


@dataclass(frozen=True)
class ColumnFormat:
    """The parser of one column, and its parameters."""

    data_type: DataType | None
    parser: Parser = "identity"
    decimal_mark: str | None = None
    percent: Percent | None = None
    percent_sign_optional: bool = False
    currencies: frozenset[str] = frozenset()  # the spellings of the column's one currency
    has_missing_markers: bool = False
    applies_user_markers: bool = False  # whether a value that `missing` lists is NULL even if it parses
    time_zone: str | None = None  # converts a stored instant to local time
    day_first: bool | None = None
    century_pivots: tuple[int, int] = (0, 0)  # a two-digit year is 20yy up to the first, and 19yy after the second
    ambiguity: AmbiguousValue | None = None  # why the column is left as it is stored


@dataclass(frozen=True)
class ColumnRequest:
    """A column whose format must be inferred from its values."""

    name: str
    data_type: DataType | None  # None to infer it
    is_id: bool
    digits_are_numbers: bool  # in a typed source, digits stored as text are codes
    profile: ColumnProfile | None
    keeps_integers: bool = False  # whether a "number" that holds only integers is read as BIGINT
    type_if_empty: DataType = "text"


def derive_format_from_sql_type(sql_type: str, requested_type: DataType | None) -> ColumnFormat | None:
    """Return the format of a column whose SQL type determines it, or None if its values must be profiled."""
    if requested_type is None and sql_type == "VARCHAR":
        return None
    stored_type = map_sql_type(sql_type)
    data_type = requested_type or stored_type
    if data_type == "text":
        if sql_type == "VARCHAR":
            return ColumnFormat(data_type, "identity")
        return ColumnFormat(data_type, "code" if stored_type == "number" else "text")
    if data_type == "integer" and is_integer_sql_type(sql_type):
        return ColumnFormat(data_type, "identity")
    if stored_type == data_type:
        # DuckDB does not round a wide decimal correctly to DOUBLE, so it could miss a cut by one bit.
        return ColumnFormat(data_type, "plain" if _is_wide_decimal(sql_type) else "identity")
    if stored_type == "boolean" and data_type == "number":
        return ColumnFormat(data_type, "flag")
    return None


def _is_wide_decimal(sql_type: str) -> bool:
    match = re.match(r"DECIMAL\((\d+)", sql_type)
    return match is not None and int(match[1]) > _MAX_EXACT_DECIMAL_DIGITS and not sql_type.endswith(",0)")
