"""Nothing in a source is skipped, doubled, shifted or read as empty in silence."""

import bz2
import lzma
import shutil

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from reader import read_source, write_file
from shared_files import locate_shared

from creditsql import DataError
from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.config.data import DataSettings
from creditsql.readers.opening import open_source


@pytest.fixture(params=[100, 1_000_000], ids=["many blocks", "one block"])
def block_size(request, monkeypatch):
    monkeypatch.setattr("creditsql.readers.text_blocks._BLOCK_BYTES", request.param)


def write_parquet(directory, name, **columns):
    path = write_file(directory, b"", name)
    pq.write_table(pa.table(columns), path)
    return path


def test_directories_above_the_root_add_no_column(tmp_path):
    path = write_parquet(tmp_path, "dpd=90/stage=3/book/year=2024/a.parquet", id=[1], dpd=[0])
    assert read_source(path) == read_source([path]) == read_source(path.parent) == {"id": [1], "dpd": [0]}
    for pattern in (path.parent.parent, path.parent.parent / "*/*.parquet"):
        assert read_source(pattern) == {"id": [1], "dpd": [0], "year": [2024]}


def test_partition_never_overrides_a_stored_column(tmp_path):
    write_parquet(tmp_path, "DPD=90/_town=Bad%20Ems/a.parquet", id=[1], dpd=[0])
    assert read_source(tmp_path) == {"id": [1], "dpd": [0], "_town": ["Bad Ems"]}


@pytest.mark.parametrize("name", ["a?b", "a*b", "a[1]", "a\\b", "a\\b?", "a\\[b]", "it's"])
def test_wildcards_in_a_path_are_literal(name, tmp_path):
    for directory, loan_id in ((tmp_path / name, 1), (tmp_path / "axb", 2)):
        write_file(directory, f"id,x\n{loan_id},5\n", "csv/loans.csv")
        write_parquet(directory, "parquet/loans.parquet", id=[loan_id], x=[5])
    for pattern in ("csv", "csv/loans.csv", "csv/*.csv", "parquet", "parquet/loans.parquet"):
        assert read_source(tmp_path / name / pattern) == {"id": [1], "x": [5]}


def test_directory_includes_every_data_file(tmp_path):
    write_file(tmp_path, "id,x\n1,5\n", "north.csv")
    write_file(tmp_path, "id;x\n2;6\n", "south.txt")
    write_file(tmp_path, "id,x\n3,7\n", "west")
    write_file(tmp_path, "The loans of each region.\n", "README.txt")
    assert read_source(tmp_path) == {"id": [1, 2, 3], "x": [5, 6, 7]}
    write_file(tmp_path, b"ORC", "east.orc")
    with pytest.raises(DataError, match=r"east.orc is in an unsupported format \(ORC\)"):
        read_source(tmp_path)


def test_copied_file_is_rejected(tmp_path):
    path = write_file(tmp_path, "amount,x\n1,5\n", "north.csv")
    with pytest.raises(DataError, match="count twice"):
        read_source([path, path])
    write_file(tmp_path, bz2.compress(path.read_bytes()), "north (copy).csv.bz2")
    with pytest.raises(DataError, match=r"north \(copy\).csv.bz2 and north.csv have the same content"):
        read_source(tmp_path)


def test_equal_files_are_read_if_empty_or_in_different_partitions(tmp_path):
    path = write_parquet(tmp_path, "month=1/a.parquet", amount=[5])
    shutil.copytree(path.parent, tmp_path / "month=2")
    for name in ("b", "c"):
        write_parquet(tmp_path, f"month=2/{name}.parquet", amount=pa.array([], pa.int64()))
    assert read_source(tmp_path) == {"amount": [5, 5], "month": [1, 2]}


@pytest.mark.parametrize(("extension", "compress"), [("bz2", bz2.compress), ("xz", lzma.compress)])
def test_corrupt_later_stream_is_rejected(extension, compress, tmp_path):
    first, second = compress(b"id,x\n1,5\n"), compress(b"2,6\n")
    assert read_source(write_file(tmp_path, first + second, f"loans.csv.{extension}"))["id"] == [1, 2]
    for corrupt in (b"??" + second[2:], second[:3]):
        with pytest.raises(DataError, match="cannot be decompressed"):
            read_source(write_file(tmp_path, first + corrupt, f"loans.csv.{extension}"))


@pytest.mark.parametrize("row_count", [5, 500])
@pytest.mark.parametrize("shifted_row", ["7,1,500,0", "7,1,500,"])
@pytest.mark.parametrize(("header_end", "row_end"), [(",", ""), (",", ","), ("", ","), ("", "")])
def test_shifted_row_is_rejected(header_end, row_end, shifted_row, row_count, tmp_path, block_size):
    rows = [f"id,amount,bad{header_end}", *[f"1,500,1{row_end}"] * row_count, shifted_row + row_end, f"8,5,0{row_end}"]
    with pytest.raises(DataError, match=f"Line {row_count + 2} of loans.csv has 4 fields"):
        read_source(write_file(tmp_path, "\n".join(rows)))


@pytest.mark.parametrize("grade", ["Average", "Total", "Sum"])
@pytest.mark.parametrize("footer", ["", "Grand total,999,\n"])
def test_category_named_like_a_total_is_kept(grade, footer, tmp_path, block_size):
    rows = f"Good,100,1\n{grade},250,\n" * 50
    loans = read_source(write_file(tmp_path, "grade,amount,x\n" + rows + footer))
    assert loans["grade"] == ["Good", grade] * 50


def test_total_between_loans_with_text_ids_is_rejected(tmp_path):
    rows = "id,amount,town\nA1,10,Ulm\nA2,20,Ulm\nA3,30,Ulm\n{},60,\nA4,5,Ulm\nA5,5,Ulm\n"
    assert read_source(write_file(tmp_path, rows.format("Subtotal")))["amount"] == [10, 20, 30, 5, 5]
    with pytest.raises(DataError, match=r"Line 5 of loans.csv is a total of the rows above"):
        read_source(write_file(tmp_path, rows.format("North Total")))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("title", ["", "Loan book\n"])
def test_footer_after_many_blocks_is_skipped(newline, encoding, title, tmp_path, block_size, caplog):
    rows = [f'{index};"Köln\nAltstadt";5' for index in range(300)]
    text = newline.join([*title.splitlines(), "id;town;amount", *rows, "Total;;1500", ""])
    loans = read_source(write_file(tmp_path, text.encode(encoding)))
    assert loans == {"id": list(range(300)), "town": ["Köln\nAltstadt"] * 300, "amount": [5] * 300}
    assert f"line {602 + bool(title)} ('Total, 1500')" in caplog.text


def test_clean_file_is_read_in_place(tmp_path, block_size):
    path = write_file(tmp_path, "\ufeffid,note\r\n" + 'A1,"a\nb, c"\r\n' * 300 + "A2,é")
    with DuckDBEngine() as engine:
        (view,) = open_source(engine, path, DataSettings()).raw_tables
        assert str(path) in view.build_query()
        assert engine.run_query(f"SELECT COUNT(*) FROM {view.relation.to_text()}") == [(301,)]


@pytest.mark.parametrize(
    "text", ["80,80,A\n81,90,B\n82,70,A\n", "A1,500,Ulm\nA2,600,Bern\n", "7 500 1\n8 600 0\n9 1 0\n"]
)
def test_file_without_header_needs_column_names(text, tmp_path):
    path = write_file(tmp_path, text)
    with pytest.raises(DataError, match=r"has no header.*3 columns as `column_names`"):
        read_source(path)
    assert len(read_source(path, column_names=["a", "b", "c"])["a"]) == text.count("\n")
    with pytest.raises(DataError, match=r"Line 1 of loans.csv has 3 fields, but `column_names` names 2"):
        read_source(path, column_names=["a", "b"])


def test_header_with_unnamed_index_is_detected(tmp_path):
    assert read_source(write_file(tmp_path, ",x\n0,5\n1,6\n")) == {"column0": [0, 1], "x": [5, 6]}


def test_column_names_replace_the_header_row(tmp_path):
    path = write_file(tmp_path, "x,x\n1,5\n2,6\n")
    assert read_source(path, column_names=["id", "amount"], header_row=1) == {"id": [1, 2], "amount": [5, 6]}


def test_fannie_mae_file_is_read_with_column_names():
    path = locate_shared("data/as-saved/fannie_2000q1_performance_sample.txt.gz")
    with pytest.raises(DataError, match="has no header"):
        read_source(path)
    ids = read_source(path, {"c0": "text"}, column_names=[f"c{index}" for index in range(31)])["c0"]
    assert (len(ids), len(set(ids)), ids[0]) == (10_000, 276, "100007365142")


def test_configured_encoding_wins(tmp_path):
    path = write_file(tmp_path, "id,town\n1,Ã©\n".encode("cp1252"))
    assert read_source(path, encoding="cp1252")["town"] == ["Ã©"]
    assert read_source(path)["town"] == ["é"]
    assert list(read_source(write_file(tmp_path, "\ufeffid,x\n1,2\n"), encoding="UTF8")) == ["id", "x"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_is_detected_from_a_late_character(encoding, tmp_path):
    text = "id,town\n" + "1,Ulm\n" * 30_000 + "2,Zürich\n"
    assert read_source(write_file(tmp_path, text.encode(encoding)))["town"][-1] == "Zürich"


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize(
    ("delimiter", "value"), [(",", "a; b; c"), (",", "a|b|c"), (";", "a, b, c"), ("\t", "a, b, c")]
)
def test_other_delimiters_in_values_are_text(delimiter, value, quote, tmp_path):
    text = f'"id"{delimiter}"tags"\n' + "".join(f"{index}{delimiter}{quote}{value}{quote}\n" for index in range(9))
    assert read_source(write_file(tmp_path, text))["tags"] == [value] * 9


def test_merged_cells_take_the_displayed_value(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "loans.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range("B2:E2", "Loan book")
        sheet.write_row("B3", ["id", "grade", "rating", "amount"])
        for index in range(41):
            sheet.write_row(index + 3, 1, [index, None, "x", 5])
        sheet.merge_range("C4:C43", "Prime")
        sheet.merge_range("C44:D44", "Unrated")
        sheet.merge_range("B45:D45", "Total")
        sheet.write("E45", 205)
    assert read_source(tmp_path / "loans.xlsx") == {
        "id": list(range(41)),
        "grade": ["Prime"] * 40 + ["Unrated"],
        "rating": ["x"] * 40 + ["Unrated"],
        "amount": [5] * 41,
    }


def test_formula_without_saved_result_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["id", "amount"], [1, 5], [2, 6], [3, 7], ["Total", "=SUM(B2:B4)"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "loans.xlsx")
    assert read_source(tmp_path / "loans.xlsx")["amount"] == [5, 6, 7]
    workbook.active["B3"] = "=B2+1"
    workbook.save(tmp_path / "loans.xlsx")
    with pytest.raises(DataError, match=r"Cell B3 of loans.xlsx holds a formula with no saved result"):
        read_source(tmp_path / "loans.xlsx")
