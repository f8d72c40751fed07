"""The `Engine` interface, on every engine."""

import math
from datetime import date, datetime

import pyarrow as pa
import pytest

from creditsql.errors import DataError, ProjectError
from creditsql.sqlgen.nodes import quote_identifier, to_literal

TEXTS = ["Farmer's", "A\\B", "${x}", "{x} %s $1 ?", 'two\nlines, "quoted"', "", "\\.", "Ünï", None]


def select_all(engine, relation):
    return f"SELECT * FROM {relation.to_text(engine.dialect)}"


def test_arrow_data_round_trips(engine):
    numbers = [0.1 + 0.2, math.inf, -math.inf, math.nan, 5e-324, 1.7e308, -0.0, 1e22, None]
    table = pa.table(
        {
            "n": range(9),
            "Loan Amt": numbers,
            "a.b": TEXTS,
            "order": [True, False, None] * 3,
            "day": [date(1969, 12, 31), date(2024, 2, 29), None] * 3,
        }
    )
    query = select_all(engine, engine.register_table(table)) + " ORDER BY n"
    assert list(engine.describe_columns(query).values()) == ["BIGINT", "DOUBLE", "VARCHAR", "BOOLEAN", "DATE"]
    assert repr(engine.fetch_arrow(query).to_pylist()) == repr(table.to_pylist())
    assert repr(engine.stream_query(query).read_all().to_pylist()) == repr(table.to_pylist())
    assert repr(engine.run_query(query)) == repr([tuple(row.values()) for row in table.to_pylist()])
    assert engine.stream_query(query + " LIMIT 0").read_all().column_names == table.column_names


def test_string_literals_round_trip(engine):
    literals = [to_literal(text).to_text(engine.dialect) for text in TEXTS]
    assert engine.run_query(f"SELECT {', '.join(literals)}") == [tuple(TEXTS)]


def test_view_can_be_replaced_with_different_columns(engine):
    engine.create_view("SELECT 1 AS a", "order")
    engine.create_view(f"SELECT * FROM {quote_identifier('order').to_text(engine.dialect)}")
    replaced_view = engine.create_view("SELECT 'x' AS b", "order")
    staged = engine.stage_query(select_all(engine, replaced_view))
    assert engine.run_query(select_all(engine, staged)) == [("x",)]


def test_registered_rows_keep_their_types(engine):
    types = {"a": "BIGINT", "b": "TEXT", "c": "DOUBLE PRECISION", "d": "DATE", "e": "BOOLEAN"}
    row = (1, None, 0.5, date(2024, 1, 31), True)
    assert engine.run_query(select_all(engine, engine.register_rows(types, [row]))) == [row]
    assert engine.run_query(select_all(engine, engine.register_rows(types, []))) == []
    assert engine.run_query("SELECT CAST(CAST('2024-01-31 23:30:00' AS TIMESTAMP) AS DATE)") == [
        (datetime(2024, 1, 31).date(),)
    ]


def test_errors_are_short_and_leave_the_session_usable(engine):
    with pytest.raises(ProjectError, match="no_such_table") as sql_error:
        engine.run_query("SELECT * FROM no_such_table")
    texts = engine.register_table(pa.table({"x": ["many"]})).to_text(engine.dialect)
    with pytest.raises(DataError, match="many") as data_error:
        engine.fetch_arrow(f"SELECT CAST(x AS INT) FROM {texts}")
    assert all("\n" not in str(error.value) for error in (sql_error, data_error))
    assert engine.run_query("SELECT 1") == [(1,)]


@pytest.mark.parametrize("text", ["DROP TABLE loans", "SELECT 1; DROP TABLE loans", "INSERT INTO loans SELECT 1"])
def test_check_is_query_rejects_other_statements(engine, text):
    with pytest.raises(ProjectError, match="one SELECT"):
        engine.check_is_query(text)
