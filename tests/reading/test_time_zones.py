"""A timestamp's date is the local date that it was written with."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from engine_projects import PROJECT_FILE, EngineProject, build_portfolio
from reader import read_source, write_single_column

import creditsql
from creditsql import DataError, ProjectError
from creditsql.config.data import ReaderOptions
from creditsql.readers.source import ReadSchema, Source

MONTH_END = date(2024, 1, 31)
BERLIN_MIDNIGHT = datetime(2024, 1, 31, tzinfo=ZoneInfo("Europe/Berlin"))
UTC_MIDNIGHT = datetime(2024, 1, 31, tzinfo=UTC)


def read_dates(data, **settings):
    return [pd.Timestamp(value).date() for value in read_source(data, {"x": "date"}, **settings)["x"]]


def build_table(local_time, zone, unit="us"):
    return pa.table({"x": pa.array([pd.Timestamp(local_time, tz=zone)], pa.timestamp(unit, zone))})


def open_table(engine, instant, **settings):
    relation = engine.register_table(pa.table({"x": pa.array([instant], pa.timestamp("us", "UTC"))}))
    sql_types = engine.describe_columns(f"SELECT * FROM {relation.to_text(engine.dialect)}")
    return Source(engine, "table loans", relation, sql_types, ReaderOptions(**settings))


def read_table_date(source):
    relation = source.read_typed(ReadSchema({"x": "date"})).relation
    return source.engine.run_query(f"SELECT CAST(x AS DATE) FROM {relation.to_text(source.engine.dialect)}")[0][0]


@pytest.mark.parametrize(
    ("local_time", "zone", "unit"),
    [
        ("2024-01-31", "Europe/Berlin", "us"),
        ("2024-01-31", "Europe/Berlin", "ns"),
        ("2024-01-31 23:59", "America/New_York", "s"),
        ("2024-01-31", "+05:30", "us"),
        ("2024-01-31 23:45", "-03:30", "us"),
        ("2024-01-31 23:00", "UTC", "us"),
    ],
)
def test_stored_zone_determines_date(local_time, zone, unit, tmp_path):
    table = build_table(local_time, zone, unit)
    pq.write_table(table, tmp_path / "loans.parquet")
    pq.write_table(table, tmp_path / "int96.parquet", use_deprecated_int96_timestamps=True)
    table.to_pandas().to_csv(tmp_path / "loans.csv", index=False)
    for data in (table, table.to_pandas(), *tmp_path.iterdir()):
        assert read_dates(data) == [MONTH_END]


@pytest.mark.parametrize("is_int96", [False, True])
def test_parquet_without_zone_requires_setting(is_int96, tmp_path):
    path = tmp_path / "loans.parquet"
    options = {"store_schema": False, "use_deprecated_int96_timestamps": is_int96}
    pq.write_table(pa.table({"x": [BERLIN_MIDNIGHT]}), path, **options)
    with pytest.raises(DataError, match=r"'x' holds '2024-01-30 23:00:00 UTC'.*time_zone"):
        read_dates(path)
    assert read_dates(path, time_zone="Europe/Berlin") == [MONTH_END]
    pq.write_table(pa.table({"x": [UTC_MIDNIGHT]}), path, **options)
    assert read_dates(path) == [MONTH_END]


def test_table_requires_setting_unless_at_utc_midnight(engine):
    with pytest.raises(DataError, match=r"'x' holds '2024-01-30 23:00:00 UTC'.*time_zone"):
        read_table_date(open_table(engine, BERLIN_MIDNIGHT))
    assert read_table_date(open_table(engine, BERLIN_MIDNIGHT, time_zone="Europe/Berlin")) == MONTH_END
    assert read_table_date(open_table(engine, UTC_MIDNIGHT)) == MONTH_END


def test_refresh_publishes_local_snapshot_date(engine_address, tmp_path):
    deployment = EngineProject(engine_address, tmp_path)
    deployment.load_table("loans", build_portfolio({BERLIN_MIDNIGHT: [100, 200]}))
    with pytest.raises(DataError, match=r"'month' holds .*time_zone"):
        deployment.write_project(PROJECT_FILE).refresh()
    deployment.write_project(PROJECT_FILE.replace("[data]", '[data]\ntime_zone = "Europe/Berlin"')).refresh()
    assert deployment.run_sql("SELECT DISTINCT as_of FROM $risk.loan_scores_history") == [(MONTH_END,)]


def test_unused_column_without_zone_is_no_error(engine):
    assert list(open_table(engine, BERLIN_MIDNIGHT).read_typed(ReadSchema({"x": None})).ambiguities) == ["x"]


def test_setting_converts_only_times_in_utc(tmp_path):
    values = ["2024-01-30T23:00:00Z", "2024-01-30 23:00:00+00", "2024-01-31 23:30:00-05:00", "2024-01-31 23:30"]
    assert read_dates(write_single_column(tmp_path, values), time_zone="Europe/Berlin") == [MONTH_END] * 4
    path = tmp_path / "loans.parquet"
    for table in (build_table("2024-01-30 23:00", "UTC"), build_table("2024-01-31 23:30", "America/New_York")):
        pq.write_table(table, path)
        assert read_dates(path, time_zone="Europe/Berlin") == [MONTH_END]


def test_each_parquet_file_has_its_own_zone(tmp_path):
    tables = [
        build_table("2024-01-31", "Asia/Tokyo"),
        build_table("2024-01-31 23:00", "America/New_York"),
        pa.table({"x": [datetime(2024, 1, 31, 23, 30)]}),
        pa.table({"x": [MONTH_END]}),
    ]
    for index, table in enumerate(tables):
        pq.write_table(table, tmp_path / f"{index}.parquet")
    assert read_dates(tmp_path) == read_dates(tmp_path, time_zone="America/Chicago") == [MONTH_END] * 4


def test_file_with_timestamps_beside_file_with_text(tmp_path):
    pq.write_table(pa.table({"x": ["2024-01-31"]}), tmp_path / "0.parquet")
    pq.write_table(build_table("2024-01-31", "Asia/Tokyo"), tmp_path / "1.parquet")
    assert read_dates(tmp_path) == [MONTH_END] * 2


def test_zone_in_pandas_metadata_determines_date(tmp_path):
    table = pa.Table.from_pandas(pd.DataFrame({"x": [BERLIN_MIDNIGHT]}))
    with pq.ParquetWriter(tmp_path / "loans.parquet", table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(table.schema.metadata)
    assert read_dates(tmp_path) == [MONTH_END]


def test_each_value_of_object_column_has_its_own_zone():
    values = [UTC_MIDNIGHT, BERLIN_MIDNIGHT, datetime(2024, 1, 31, 23, tzinfo=ZoneInfo("America/New_York"))]
    assert read_dates(pd.DataFrame({"x": pd.Series(values, dtype=object)})) == [MONTH_END] * 3


def test_one_applicant_has_local_date():
    model = creditsql.fit(None, given=0.1, in_default="DAY(x) = 31")
    assert model.score({"x": BERLIN_MIDNIGHT})["in_default"].item()


def test_unknown_zone_is_rejected():
    with pytest.raises(ProjectError, match=r"`time_zone` must be an IANA name.*'Berlin'"):
        ReaderOptions().with_keywords({"time_zone": "Berlin"})


def test_conversion_in_expression_needs_both_zones():
    loans = pd.DataFrame({"id": [1], "opened": pd.to_datetime(["2025-01-30 15:30Z"])})

    def score_day(timestamp):
        model = creditsql.fit(loans, id="id", given="day / 100", columns={"day": f"EXTRACT(DAY FROM {timestamp})"})
        return model.score(loans)["pd"].item()

    assert score_day("opened AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo'") == pytest.approx(0.31)
    with pytest.raises(creditsql.ProjectError, match="already local"):
        score_day("opened AT TIME ZONE 'Asia/Tokyo'")
