"""The values that `missing` lists are NULL even if they parse, however they are stored."""

from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reader import read_source, write_file, write_single_column

import creditsql
from creditsql.config.data import ReaderOptions
from creditsql.readers.source import ReadSchema, Source

MISSING = ["365243", "1900-01-01", "-999.9"]
NUMBER, DATE = {"x": "number"}, {"x": "date"}
TABLE = pa.table(
    {
        "days": [365243, 7],
        "ratio": pa.array([-999.9, 0.5], pa.float32()),
        "amount": [Decimal("-999.90"), Decimal("1.50")],
        "days_text": ["365243.0", "7"],
        "opened": [date(1900, 1, 1), date(2020, 1, 31)],
        "opened_text": ["1900-01-01 00:00:00", "2020-01-31"],
    }
)
EXPECTED = {
    "days": [None, 7],
    "ratio": [None, 0.5],
    "amount": [None, 1.5],
    "days_text": [None, 7],
    "opened": [None, date(2020, 1, 31)],
    "opened_text": [None, date(2020, 1, 31)],
}


@pytest.mark.parametrize("is_declared", [False, True], ids=["fit", "score"])
@pytest.mark.parametrize(
    ("values", "data_type", "expected"),
    [
        (["365243", "7"], "number", 7),
        (["365243.0", "7.5"], "number", 7.5),
        (["365,243.00", "$7"], "number", 7),
        (["-999,9", "7,5"], "number", 7.5),
        (["1900-01-01", "2020-01-31"], "date", date(2020, 1, 31)),
        (["01/01/1900", "31/01/2020"], "date", date(2020, 1, 31)),
    ],
)
def test_marker_in_text_file_is_null_in_any_notation(values, data_type, expected, is_declared, tmp_path):
    path = write_single_column(tmp_path, values)
    assert read_source(path, {"x": data_type if is_declared else None}, missing=MISSING)["x"] == [None, expected]


def test_marker_after_profiled_rows_is_null(tmp_path):
    path = write_single_column(tmp_path, ["7.5"] * 3_000 + ["365243", "0000"])
    assert read_source(path, NUMBER, missing=["365243", "0000"])["x"][-3:] == [7.5, None, None]


def test_marker_in_parquet_and_data_frame_is_null(tmp_path):
    table = TABLE.append_column("seen", pa.array([datetime(1900, 1, 1), datetime(2020, 1, 31, 9)]))
    pq.write_table(table, tmp_path / "loans.parquet")
    for data in (table, tmp_path / "loans.parquet"):
        assert read_source(data, missing=MISSING) == EXPECTED | {"seen": [None, datetime(2020, 1, 31, 9)]}


def test_marker_in_table_is_null_on_every_engine(engine):
    relation = engine.register_table(TABLE)
    sql_types = engine.describe_columns(f"SELECT * FROM {relation.to_text(engine.dialect)}")
    source = Source(engine, "table loans", relation, sql_types, ReaderOptions(missing=MISSING))
    typed = source.read_typed(ReadSchema(dict.fromkeys(sql_types) | {"days_text": "number", "opened_text": "date"}))
    rows = engine.run_query(f"SELECT * FROM {typed.relation.to_text(engine.dialect)} ORDER BY days NULLS FIRST")
    assert rows == list(zip(*EXPECTED.values(), strict=True))


def test_fit_and_score_treat_marker_as_missing():
    days = [365243 if index % 5 == 0 else index % 100 for index in range(1_000)]
    bad = [(index % 100 < 40 and index % 3 == 0) or index % 11 == 0 for index in range(1_000)]
    loans = pd.DataFrame({"days": days, "bad": bad})
    cleaned = loans.assign(days=loans.days.mask(loans.days == 365243))
    model = creditsql.fit(loans, default="bad", holdout=0, missing=MISSING)
    expected = creditsql.fit(cleaned, default="bad", holdout=0)
    pd.testing.assert_frame_equal(model.scorecard(), expected.scorecard())
    pd.testing.assert_frame_equal(model.score(loans), expected.score(cleaned))


def test_marker_does_not_apply_to_ids_or_text(tmp_path):
    path = write_file(tmp_path, "id,code,days\n365243,365243,365243\n2,A,7\n3,B,8\n")
    loans = read_source(path, id_columns=["id"], missing=MISSING)
    assert loans == {"id": [365243, 2, 3], "code": ["365243", "A", "B"], "days": [None, 7, 8]}


def test_placeholder_date_of_zeros_does_not_match_zero(tmp_path):
    assert read_source(write_single_column(tmp_path, ["0", "5"]), missing=["00000000"])["x"] == [0, 5]
    assert read_source(pa.table({"x": [99991231, 20200131]}), DATE, missing=["99991231"])["x"] == [
        None,
        date(2020, 1, 31),
    ]
