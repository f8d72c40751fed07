"""Each file format, compressed or not, gives the same loans."""

import bz2
import gzip
import lzma
import zipfile
from datetime import date

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
from reader import read_source, write_file

from creditsql import DataError

TEXT = b"id,code,rate\n1,00123,0.5\n2,NA,1.234\n"
LOANS = {"id": [1, 2], "code": ["00123", "NA"], "rate": [0.5, 1.234]}
CELLS = [list(LOANS), *map(list, zip(*LOANS.values(), strict=True))]
COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda text: pa.compress(text, "zstd", asbytes=True),
}


def write_workbook(directory, **sheets):
    with xlsxwriter.Workbook(directory / "loans.xlsx", {"default_date_format": "mmm-yy"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows):
                sheet.write_row(row_index, 0, row)
    return directory / "loans.xlsx"


def write_parquet(directory, name, **columns):
    pq.write_table(pa.table(columns), write_file(directory, b"", name))


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_compressed_file_is_read_unless_truncated(extension, tmp_path):
    compressed = COMPRESSORS[extension](TEXT)
    assert read_source(write_file(tmp_path, compressed, f"loans.csv.{extension}")) == LOANS
    with pytest.raises(DataError, match="cannot be decompressed"):
        read_source(write_file(tmp_path, compressed[:-9], f"loans.csv.{extension}"))


def test_zip_archive_must_hold_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "loans.zip", "w") as archive:
        archive.writestr("../export/loans.csv", TEXT)
    assert read_source(tmp_path / "loans.zip") == LOANS
    with zipfile.ZipFile(tmp_path / "loans.zip", "a") as archive:
        archive.writestr("more.csv", TEXT)
    with pytest.raises(DataError, match="holds 2 files"):
        read_source(tmp_path / "loans.zip")


@pytest.mark.parametrize("extension", ["parquet", "xlsx", "xls", "sas7bdat", "xpt", "zip", "csv"])
def test_content_in_wrong_format_is_rejected(extension, tmp_path):
    with pytest.raises(DataError, match=f"loans.{extension}"):
        read_source(write_file(tmp_path, bytes(range(256)) * 20, f"loans.{extension}"))


def test_workbook_cells_keep_their_types(tmp_path):
    rows = [
        ["Book"],
        [],
        [*CELLS[0], "made", "bad"],
        [*CELLS[1], date(2011, 12, 1), True],
        [*CELLS[2], "Jan-12", False],
    ]
    assert read_source(write_workbook(tmp_path, loans=[*rows, ["Total", None, 1.734]])) == LOANS | {
        "made": [date(2011, 12, 1), date(2012, 1, 1)],
        "bad": [True, False],
    }


def test_workbook_error_cell_is_not_missing_value(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "loans.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate(CELLS, start=2):
            sheet.write_row(row_index, 1, row)
        sheet.write_formula(4, 3, "=1/0", None, "#DIV/0!")
    with pytest.raises(DataError, match="'rate' holds '#DIV/0!' on row 5 of"):
        read_source(tmp_path / "loans.xlsx", {"rate": "number"})


def test_sheet_is_detected_or_selected_by_name(tmp_path):
    assert read_source(write_workbook(tmp_path, about=[["Made in March"]], empty=[], loans=CELLS)) == LOANS
    path = write_workbook(tmp_path, march=CELLS[:2], april=CELLS)
    with pytest.raises(DataError, match='sheet = "april"'):
        read_source(path)
    assert read_source(path, sheet="April") == LOANS
    with pytest.raises(DataError, match="Did you mean 'april'"):
        read_source(path, sheet="apil")


def test_sas_transport_file_is_read_in_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("creditsql.readers.sas._CELLS_PER_CHUNK", 8)
    loans = {
        "id": [1, 2, 3, 4, 5],
        "code": [None, None, "007", "b", "c"],
        "rate": [0, 1, 0.25, None, 2],
        "made": [date(2011, 12, day) for day in range(1, 6)],
    }
    pyreadstat.write_xport(pd.DataFrame(loans), tmp_path / "loans.xpt")
    assert read_source(tmp_path / "loans.xpt") == loans


def test_sas_file_without_rows_keeps_its_columns(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"id": [1.0], "rate": [0.5]})[:0], tmp_path / "loans.xpt")
    assert read_source(tmp_path / "loans.xpt") == {"id": [], "rate": []}


def test_hive_partitions_become_columns(tmp_path):
    write_parquet(tmp_path, "book/branch=007/year=2020/part-0.parquet", id=[1], tags=[["a"]])
    write_parquet(tmp_path, "book/branch=12/year=__HIVE_DEFAULT_PARTITION__/part-0.parquet", tags=[["b"]], id=[2])
    write_file(tmp_path, "", "book/_SUCCESS")
    write_file(tmp_path, "half", "book/_temporary/part-1.parquet")
    loans = {"id": [1, 2], "tags": [["a"], ["b"]], "branch": ["007", "12"], "year": [2020, None]}
    assert read_source(tmp_path / "book") == read_source(tmp_path / "book/*/*/*.parquet") == loans
    assert read_source(sorted(tmp_path.glob("book/branch=*/*/*"))) == loans


def test_globs_match_columns_by_name(tmp_path):
    write_file(tmp_path, "id,code,rate\n1,00123,0.5\n", "q [1]/a.csv")
    write_file(tmp_path, "Title\nRate,ID,Code\n1.234,2,NA\n", "q [1]/b.csv")
    assert read_source(tmp_path / "q [1]" / "*.csv") == read_source(tmp_path / "q [1]") == LOANS
    write_file(tmp_path, "id,code,rate\n3,x,oops\n", "q [1]/c.csv")
    with pytest.raises(DataError, match=r"line 2 of c\.csv"):
        read_source(tmp_path / "q [1]", {"rate": "number"})


def test_column_absent_from_one_file_is_rejected(tmp_path):
    write_file(tmp_path, "id,rate\n1,0.5\n", "a.csv")
    write_file(tmp_path, "id,other\n2,0.5\n", "b.csv")
    write_parquet(tmp_path, "a.parquet", id=[1], rate=[0.5])
    write_parquet(tmp_path, "b.parquet", id=[2])
    for extension in ("csv", "parquet"):
        assert read_source(tmp_path / f"*.{extension}", {"id": "number"}) == {"id": [1, 2]}
        with pytest.raises(DataError, match=f"b.{extension} has no column 'rate'"):
            read_source(tmp_path / f"*.{extension}", {"rate": "number"})
    with pytest.raises(DataError, match="mixes formats"):
        read_source(tmp_path)


def test_duplicate_parquet_column_names_are_rejected(tmp_path):
    write_parquet(tmp_path, "a.parquet", Rate=[1], rate=[2])
    with pytest.raises(DataError, match="two columns named"):
        read_source(tmp_path / "a.parquet")


def test_duckdb_tables_and_views_are_read(tmp_path):
    database = str(tmp_path / "bank.duckdb")
    with duckdb.connect(database) as connection:
        connection.execute("CREATE SCHEMA risk; CREATE TABLE risk.loans AS SELECT '5%' AS x")
        connection.execute("CREATE VIEW loans AS FROM risk.loans")
    for name in ("loans", "risk.loans"):
        assert read_source(name, database=database) == {"x": [0.05]}
    with pytest.raises(DataError, match="has no table 'leans'"):
        read_source("leans", database=database)
