"""The table of data types is complete, and the cast macro agrees with it."""

import re
from datetime import date, datetime
from typing import get_args

import pytest

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.schema.data_type import (
    DATA_TYPES,
    DataType,
    generalize_type,
    is_categorical,
    is_numeric,
    map_python_type,
    map_sql_type,
)
from creditsql.sqlgen.templates import render_sql


def test_every_data_type_has_properties():
    assert set(DATA_TYPES) == set(get_args(DataType))


@pytest.mark.parametrize("data_type", DATA_TYPES)
def test_cast_macro_yields_canonical_sql_type(data_type):
    query = render_sql("scoring/applicant.sql", columns=[("value", data_type, False)]).to_text()
    with DuckDBEngine() as engine:
        actual = engine.describe_columns(query.replace("$1", "'[null]'"))
        expected = engine.describe_columns(f"SELECT CAST(NULL AS {DATA_TYPES[data_type].sql_type}) AS value")
    assert actual == expected
    assert re.fullmatch(DATA_TYPES[data_type].sql_type_pattern, actual["value"])
    assert map_sql_type(actual["value"]) == generalize_type(data_type)  # storage alone implies no exact type


@pytest.mark.parametrize(
    ("sql_type", "expected"),
    [
        ("UTINYINT", "number"),
        ("DECIMAL(18,2)", "number"),
        ("ENUM('a', 'b')", "text"),
        ("TIMESTAMP WITH TIME ZONE", "date"),
        ("DOUBLE[]", None),
    ],
)
def test_stored_sql_types_map_to_data_types(sql_type, expected):
    assert map_sql_type(sql_type) == expected


def test_python_types_map_exactly_without_subclasses():
    actual = [map_python_type(python_type) for python_type in (int, bool, str, date, datetime)]
    assert actual == ["number", "boolean", "text", "date", None]


def test_unknown_type_is_neither_numeric_nor_categorical():
    assert not is_numeric(None)
    assert not is_categorical(None)
