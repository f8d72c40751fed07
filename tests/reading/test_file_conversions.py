"""Arrow IPC, JSON Lines, Stata and SAS files and Delta tables give the loans that they store."""

import sys
from datetime import date

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from reader import read_source, write_file
from shared_files import require_module

from creditsql import DataError

LOANS = {
    "id": [400000000000000001, 400000000000000002],
    "code": ["007", "NA"],
    "rate": [0.5, None],
    "made": [date(2020, 1, 31), date(2020, 2, 29)],
}


@pytest.mark.parametrize("create_writer", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("extension", ["feather", "arrow"])
def test_arrow_file_is_read_unless_truncated(create_writer, extension, tmp_path):
    path, table = tmp_path / f"loans.{extension}", pa.table(LOANS)
    with create_writer(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=1)
    assert read_source(path, id_columns=["id"]) == LOANS
    with pytest.raises(DataError, match="cannot be read as Arrow"):
        read_source(write_file(tmp_path, path.read_bytes()[:-30], path.name))


def test_json_lines_are_read(tmp_path):
    text = (
        '{"id": 400000000000000001, "code": "007", "rate": 0.5, "made": "2020-01-31T00:00:00+01:00"}\n'
        '{"made": "2020-02-29T00:00:00+01:00", "id": 400000000000000002, "code": "NA"}\n'
    )
    assert read_source(write_file(tmp_path, text, "loans.jsonl"), id_columns=["id"]) == LOANS
    with pytest.raises(DataError, match="cannot be read as JSON Lines"):
        read_source(write_file(tmp_path, text[:-9], "loans.jsonl"))


def test_json_keys_that_differ_in_case_are_rejected(tmp_path):
    with pytest.raises(DataError, match="two columns named"):
        read_source(write_file(tmp_path, '[{"rate": 1}, {"Rate": 2}]', "loans.json"))


def test_late_json_key_and_fraction_are_kept(tmp_path):
    loans = read_source(write_file(tmp_path, '{"x": 0}\n' * 30_000 + '{"x": 0.4, "y": 1}\n', "loans.ndjson"))
    assert (loans["x"][-1], loans["y"][-2:]) == (0.4, [None, 1])


def test_stata_file_keeps_labels_and_dates(tmp_path):
    months = pd.to_datetime(["2020-01-01", "2020-02-01"])
    frame = pd.DataFrame(
        {"grade": pd.Categorical(["B", None]), "age": [30, 99], "day": months, "month": months, "time": months}
    )
    frame.to_stata(
        tmp_path / "loans.dta",
        write_index=False,
        convert_dates={"day": "td", "month": "tm", "time": "tc"},
        value_labels={"age": {99: "99 or more"}},
    )
    dates = [date(2020, 1, 1), date(2020, 2, 1)]
    expected = {"grade": ["B", None], "age": [30, 99], "day": dates, "month": dates, "time": list(months)}
    assert read_source(tmp_path / "loans.dta") == expected


@pytest.mark.parametrize(
    ("display_format", "value"),
    [("MONYY7.", 21_915), ("YYQ6.", 21_915), ("DDMMYYP10.", 21_915), ("DTDATE9.", 21_915 * 86_400 + 60)],
)
def test_sas_date_formats_give_dates(display_format, value, tmp_path):
    frame = pd.DataFrame({"id": [1, 2], "made": [value, None]})
    pyreadstat.write_xport(frame, tmp_path / "loans.xpt", variable_format={"made": display_format, "id": "BEST12."})
    made, missing = read_source(tmp_path / "loans.xpt")["made"]
    assert (f"{made:%Y-%m-%d}", missing) == ("2020-01-01", None)


def test_sas_special_missing_values_become_special_codes(tmp_path, caplog):
    path = tmp_path / "loans.xpt"
    pyreadstat.write_xport(pd.DataFrame({"id": [1, 2, 3, 4], "x": [None, None, None, 0.5]}), path)
    missing = b"." + bytes(7)
    path.write_bytes(path.read_bytes().replace(missing, b"A" + bytes(7), 1).replace(missing, b"Z" + bytes(7), 1))
    assert read_source(path, special_missing={".A": -1, ".Z": -2})["x"] == [-1, -2, None, 0.5]
    assert not caplog.text
    assert read_source(path)["x"] == [None, None, None, 0.5]
    assert "read .A, .Z as missing" in caplog.text


@pytest.mark.parametrize("lost_bytes", [80, 24 * 5, 333])
def test_truncated_transport_file_is_rejected(lost_bytes, tmp_path):
    path = tmp_path / "loans.xpt"
    pyreadstat.write_xport(pd.DataFrame({"id": range(1, 101), "x": 0.5, "y": 1.5}), path)
    path.write_bytes(path.read_bytes()[:-lost_bytes])
    with pytest.raises(DataError, match="is truncated"):
        read_source(path)


def test_delta_table_gives_its_live_rows(tmp_path):
    deltalake = require_module("deltalake")
    directory = tmp_path / "dpd=90" / "book"
    loans = pa.table({"id": [1, 2, 3], "dpd": [0, 0, 0], "branch": ["007", "007", "12"]})
    deltalake.write_deltalake(directory, loans, partition_by=["branch"])
    table = deltalake.DeltaTable(directory)
    table.delete("id = 1")
    table.update({"dpd": "30"}, predicate="id = 3")
    assert sorted(zip(*read_source(directory).values(), strict=True)) == [(2, 0, "007"), (3, 30, "12")]
    for pattern in (directory / "**/*.parquet", directory / "branch=007", directory.parent):
        with pytest.raises(DataError, match="may hold deleted rows"):
            read_source(pattern)


def test_delta_instant_needs_time_zone(tmp_path):
    deltalake = require_module("deltalake")
    instants = pa.array([pd.Timestamp("2024-01-31", tz="Europe/Berlin")], pa.timestamp("us", "UTC"))
    deltalake.write_deltalake(tmp_path, pa.table({"month": instants}))
    with pytest.raises(DataError, match="time_zone"):
        read_source(tmp_path, {"month": "date"})
    assert read_source(tmp_path, {"month": "date"}, time_zone="Europe/Berlin")["month"][0].day == 31


def test_delta_table_without_deltalake_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    write_file(tmp_path, "{}", "_delta_log/00000000000000000000.json")
    with pytest.raises(DataError, match=r"is a Delta table.*creditsql\[delta\]"):
        read_source(tmp_path)


@pytest.mark.parametrize(("extension", "name"), [("avro", "Avro"), ("sav", "SPSS"), ("rds", "R"), ("pkl", "pickle")])
def test_unsupported_format_is_named(extension, name, tmp_path):
    with pytest.raises(DataError, match=rf"unsupported format \({name}\)"):
        read_source(write_file(tmp_path, b"\0\1", f"loans.{extension}"))
