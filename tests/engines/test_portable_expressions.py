"""An expression in the project file has DuckDB's value on every engine, or is rejected."""

import itertools
import math
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import sqlglot
from servers import SERVER_ENGINES, get_address

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.backends.registry import open_engine
from creditsql.config.backends import BACKENDS, DIALECT_NAMES
from creditsql.errors import DataError, ProjectError
from creditsql.sqlgen.dialects import get_dialect
from creditsql.sqlgen.expressions import parse_expression
from creditsql.sqlgen.nodes import quote_identifier

DATA_TYPES = {"x": "number", "y": "number", "t": "text", "u": "text", "d": "date", "e": "date", "b": "boolean"}
DATA_TYPES |= {"month": "text", "digits": "text", "money": None, "units": None}  # None: no fit has read the column

# The edge cases: every pair of NUMBERS as x and y, while each other column cycles through its values.
NUMBERS = [2.5, -2.5, 3.5, 2.7, 2.675, 0.49999999999999994, 0.0, -0.0, 100.0, 800.0, -800.0, -0.125, 1235.0, None]
TEXTS = ["a1b22", "A\\B", " 36 months\u00a0", "B", "a", "${x}", "1.5", " 1_000 ", "-inf", "", "7\n", "é", None]
DATES = [date(2024, 1, 31), date(2024, 2, 1), date(2023, 12, 31), date(1969, 2, 28), None]
CYCLED_VALUES = {
    "t": TEXTS,
    "u": TEXTS[1:],
    "d": DATES,
    "e": DATES[1:],
    "b": [True, False, None],
    "month": ["Jan-1969", "Dec-2085", None],
    "digits": ["12", "-3", None],
    "money": [Decimal("10.00"), Decimal("-0.01"), None],
    "units": [1, 7, 0, -3, None],
}

REFERENCE_ROW = {
    "x": 2.5,
    "y": -4.0,
    "t": "a1b22",
    "u": "b2",
    "d": date(2024, 1, 31),
    "e": date(2024, 2, 1),
    "b": True,
    "month": "Jan-1969",
    "digits": "12",
    "money": Decimal("10.00"),
    "units": 7,
}

# Each portable expression, with its value on REFERENCE_ROW, derived without any engine.
EXPECTED_VALUES = {
    "LOG(100)": 2,
    "LOG(x)": math.log10(2.5),
    "LOG10(x)": math.log10(2.5),
    "LOG2(x)": math.log2(2.5),
    "LOG(3, x)": math.log(2.5, 3),
    "LN(x)": math.log(2.5),
    "LN(0)": -math.inf,
    "SQRT(x)": math.sqrt(2.5),
    "EXP(x)": math.exp(2.5),
    "POW(x, 2)": 6.25,
    "POW(x, 0.5)": math.sqrt(2.5),
    "POW(ABS(x), -1)": 0.4,
    "x / y": -0.625,
    "1 / 3": 1 / 3,
    "units / 2": 3.5,
    "money / 3": 10 / 3,
    "x / (y / x)": -1.5625,
    "0.1e0 * 3": 0.1 * 3,
    "x // 2": 1.25,  # only integers are divided with truncation
    "7 // 2": 3,
    "-7 // 2": -3,
    "x % 2": 0.5,
    "units % 2": 1,
    "0.1 * x - y": 4.25,
    "-x": -2.5,
    "ABS(x)": 2.5,
    "SIGN(x / y)": -1,
    "ROUND(x)": 3,
    "ROUND(2.5)": 3,
    "ROUND(x, 2)": 2.5,
    "ROUND(x, -1)": 0,
    "ROUND(x / y)": -1,
    "FLOOR(x / y)": -1,
    "CEIL(x)": 3,
    "TRUNC(x)": 2,
    "FLOOR(money)": 10,
    "CAST(x AS INT)": 2,  # a double is rounded half to even
    "CAST(2.7 AS INT)": 3,
    "CAST(2.5 AS INT)": 3,  # a decimal is rounded half away from zero
    "CAST(b AS BIGINT)": 1,
    "CAST(b AS DOUBLE)": 1,
    "CAST(digits AS INT)": 12,
    "CAST(x AS BOOLEAN)": True,
    "CAST(units AS BOOLEAN)": True,
    "TRY_CAST(t AS DOUBLE)": None,
    "CAST(ABS(x) AS TEXT)": "2.5",
    "CAST(b AS TEXT)": "true",
    "CAST(d AS TEXT)": "2024-01-31",
    "ISNAN(x / y)": False,
    "ISINF(x / y)": False,
    "ISFINITE(x / y)": True,
    "LEAST(x, y, 1)": -4,
    "GREATEST(x, y)": 2.5,
    "COALESCE(x, y, 0)": 2.5,
    "NULLIF(x, 0)": 2.5,
    "IF(b, x, y)": 2.5,
    "x IS DISTINCT FROM y": True,
    "CASE WHEN x > y THEN 'more' WHEN b THEN t END": "more",
    "CASE t WHEN 'a' THEN 1 ELSE 0.5 END": 0.5,
    "x BETWEEN 0 AND y": False,
    "NOT (b AND x < 1) OR y IS NULL": True,
    "b IS NOT TRUE": False,
    "t NOT IN ('a', 'B')": True,
    "t < u": True,
    "t >= 'B'": True,  # by bytes
    "GREATEST(t, u)": "b2",
    "t = '${x}'": False,
    "'${x}'": "${x}",
    r"t LIKE '%\B'": False,
    "t NOT LIKE '_'": True,
    "t ILIKE 'b%'": False,
    "t LIKE u": False,
    "t || '-' || units": "a1b22-7",
    "CONCAT(t, u)": "a1b22b2",
    "UPPER(t)": "A1B22",
    "LOWER(t)": "a1b22",
    "LENGTH(t)": 5,
    "TRIM(t)": "a1b22",
    "RTRIM(t)": "a1b22",
    "TRIM(t, 'a2')": "1b",
    "LEFT(t, 2)": "a1",
    "RIGHT(t, 2)": "22",
    "SUBSTR(t, 2, 2)": "1b",
    "SUBSTR(t, 3)": "b22",
    "SPLIT_PART(t, '1', 2)": "b22",
    "REPLACE(t, '2', '')": "a1b",
    "STRPOS(t, 'b')": 3,
    "CONTAINS(t, u)": True,
    "STARTS_WITH(t, u)": False,
    "ENDS_WITH(t, u)": False,
    r"REGEXP_MATCHES(t, '^\d.?$|^B')": False,
    r"REGEXP_EXTRACT(t, '\d+')": "1",
    r"REGEXP_EXTRACT(t, '([a-z])(\d{2})', 2)": "22",
    r"REGEXP_REPLACE(t, '\d', '5')": "a5b22",
    r"REGEXP_REPLACE(t, '[^\d.]', '', 'g')": "122",
    "d < '2024-02-01'": True,
    "d > DATE '2024-01-01'": True,
    "e - d": 1,
    "d + 1": date(2024, 2, 1),
    "DATE_DIFF('month', d, e)": 1,  # the number of boundaries crossed
    "DATE_DIFF('year', d, e)": 0,
    "DATE_DIFF('quarter', d, e)": 0,
    "DATE_DIFF('day', d, e)": 1,
    "d + INTERVAL 1 MONTH": date(2024, 2, 29),
    "d - INTERVAL '2 years'": date(2022, 1, 31),
    "YEAR(d) / 100": 20.24,
    "QUARTER(d)": 1,
    "EXTRACT(MONTH FROM d)": 1,
    "DATE_PART('day', d)": 31,
    "DATE_TRUNC('month', d)": date(2024, 1, 1),
    "LAST_DAY(d)": date(2024, 1, 31),
    "MAKE_DATE(YEAR(d), 1, 1)": date(2024, 1, 1),
    "CAST(STRPTIME(month, '%b-%Y') AS DATE)": date(1969, 1, 1),
    "CAST(CAST(d AS TEXT) AS DATE)": date(2024, 1, 31),
}
# Math libraries may differ in the last bit of these. Every other value must be exact.
INEXACT_EXPRESSIONS = {"LOG(x)", "LOG10(x)", "LOG2(x)", "LOG(3, x)", "LN(x)", "EXP(x)", "POW(x, 0.5)"}

REJECTION_REASONS = {
    "[10, 20, 30][units]": "a list",
    "TRY_CAST('1.5' AS INT)": "TRY_CAST",
    "STRPTIME(month, '%b-%y')": "two-digit year",
    "TRY_STRPTIME(month, '%b-%Y')": "TRY_STRPTIME",
    "LIST_POSITION(['a'], t)": "a list",
    "HASH(t)": "HASH",
    "CAST(money AS INT)": "no fit has seen",
    "CAST(x AS DECIMAL(9, 2))": "DECIMAL",
    "SUBSTR(t, 0, 2)": "from 1",
    "REGEXP_EXTRACT(t, 'a|a1')": "which side",
    r"REGEXP_MATCHES(t, '\bB')": "regular expressions",
    "DATE_TRUNC('week', d)": "year, quarter, month and day",
    "1" + " / (x + 1" * 12 + ")" * 12: "too long",
}


def transpile_expression(text, dialect):
    return parse_expression(text, DATA_TYPES).substitute_columns(quote_identifier, DATA_TYPES).to_text(dialect)


def generate_edge_rows():
    rows = []
    for index, (x, y) in enumerate(itertools.product(NUMBERS, NUMBERS)):
        other_columns = {name: values[index % len(values)] for name, values in CYCLED_VALUES.items()}
        rows.append({"x": x, "y": y, **other_columns})
    return rows


def evaluate_expressions(engine, texts, rows):
    """Return the values of each expression in `texts`, in the order of `rows`."""
    numbered_rows = [{"n": index, **row} for index, row in enumerate(rows)]
    table = engine.register_table(pa.Table.from_pylist(numbered_rows)).to_text(engine.dialect)
    items = [f"{transpile_expression(text, engine.dialect)} AS value_{index}" for index, text in enumerate(texts)]
    result = engine.fetch_arrow(f"SELECT n, {', '.join(items)} FROM {table}").sort_by("n")
    values = {}
    for text, column in zip(texts, result.columns[1:], strict=True):
        values[text] = [normalize_value(value) for value in column.to_pylist()]
    return values


def normalize_value(value):
    if isinstance(value, datetime):
        return value.date()
    if isinstance(value, Decimal):
        return float(value)
    return value


def is_close(expected, actual):
    if isinstance(expected, float) and isinstance(actual, int | float):
        return math.isclose(expected, actual, rel_tol=1e-15) or (math.isnan(expected) and math.isnan(actual))
    return expected == actual


@pytest.fixture(scope="module")
def duckdb_edge_values():
    with DuckDBEngine() as engine:
        return evaluate_expressions(engine, EXPECTED_VALUES, generate_edge_rows())


def test_expressions_have_their_expected_values(engine):
    values = evaluate_expressions(engine, EXPECTED_VALUES, [REFERENCE_ROW])
    actual = {text: value for text, (value,) in values.items()}
    expected = dict(EXPECTED_VALUES)
    for text in INEXACT_EXPRESSIONS:
        expected[text] = pytest.approx(expected[text], rel=1e-15, abs=0)
    assert actual == expected


@pytest.mark.parametrize("backend_name", SERVER_ENGINES)
def test_server_matches_duckdb_on_edge_cases(request, backend_name, duckdb_edge_values, tmp_path):
    with open_engine(get_address(request, backend_name), tmp_path) as engine:
        server_values = evaluate_expressions(engine, EXPECTED_VALUES, generate_edge_rows())
    mismatches = {}
    for text in EXPECTED_VALUES:
        for expected, actual in zip(duckdb_edge_values[text], server_values[text], strict=True):
            if not is_close(expected, actual):
                mismatches[text] = (expected, actual)
    assert not mismatches, str(mismatches)


@pytest.mark.parametrize("dialect", [name for name in DIALECT_NAMES if name != "duckdb"])
def test_expressions_that_would_differ_are_rejected(dialect):
    for text, reason in REJECTION_REASONS.items():
        if "REGEXP" in text and get_dialect(dialect).regex_syntax is None:
            reason = "regular expressions"
        with pytest.raises(ProjectError, match=f"cannot be used on {dialect}.*{reason}.*prepare"):
            transpile_expression(text, dialect)
        assert transpile_expression(text, "duckdb")


@pytest.mark.parametrize("dialect", [backend.name for backend in BACKENDS if backend.is_export_only])
def test_expressions_parse_in_export_only_dialects(dialect):
    for text in EXPECTED_VALUES:
        if "REGEXP" not in text:
            query = f"SELECT {transpile_expression(text, dialect)}"
            assert sqlglot.parse_one(query, dialect=get_dialect(dialect).sqlglot_name)


def test_double_that_engines_format_differently_fails_the_query(postgres_url, tmp_path):
    with open_engine(postgres_url, tmp_path) as engine, pytest.raises(DataError, match="engines differ"):
        evaluate_expressions(engine, ["CAST(x * 1e20 AS TEXT)"], generate_edge_rows())
