"""Each file of a source has its own decimal mark and date order."""

from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reader import read_source, write_file

from creditsql import DataError


def write_files(directory, *columns, delimiter=";"):
    for index, values in enumerate(columns):
        rows = [f'{loan_id}{delimiter}"{value}"\n' for loan_id, value in enumerate(values)]
        write_file(directory, f"id{delimiter}x\n" + "".join(rows), f"part{index}.csv")
    return directory


@pytest.mark.parametrize("is_declared", [False, True], ids=["fit", "score"])
@pytest.mark.parametrize(
    ("ambiguous", "unambiguous", "data_type", "setting"),
    [("1.500", "1000.50", "number", "decimal"), ("01/02/2024", "31/01/2024", "date", "day_first")],
)
@pytest.mark.parametrize("row_count", [1, 1_500])
def test_other_file_does_not_resolve_value(
    ambiguous, unambiguous, data_type, setting, is_declared, row_count, tmp_path
):
    write_files(tmp_path, [unambiguous] * row_count, [ambiguous])
    with pytest.raises(DataError, match=rf"'{ambiguous}' on line 2 of part1.csv.*{setting} ="):
        read_source(tmp_path, {"x": data_type if is_declared else None})


def test_setting_applies_to_ambiguous_file(tmp_path):
    assert read_source(write_files(tmp_path, ["1.500"], ["1000.50"]), decimal=",")["x"] == [1500, 1000.5]


@pytest.mark.parametrize("is_declared", [False, True], ids=["fit", "score"])
@pytest.mark.parametrize("delimiter", [",", ";"])
def test_files_may_use_different_conventions(delimiter, is_declared, tmp_path):
    write_files(tmp_path, ["2.5"] * 1_500 + ["1.500"], ["1.500", "2,5"], ["7"], delimiter=delimiter)
    assert read_source(tmp_path, {"x": "number" if is_declared else None})["x"][-4:] == [1.5, 1500, 2.5, 7]
    write_files(tmp_path, ["01/02/2024", "31/01/2024"], ["01/02/2024", "01/31/2024"], [""], delimiter=delimiter)
    dates = read_source(tmp_path, {"x": "date" if is_declared else None})["x"]
    assert dates == [date(2024, 2, 1), date(2024, 1, 31), date(2024, 1, 2), date(2024, 1, 31), None]


def test_text_in_parquet_is_parsed_for_each_file(tmp_path):
    for index, value in enumerate(["31/01/2024", "01/02/2024"]):
        pq.write_table(pa.table({"x": [value]}), tmp_path / f"{index}.parquet")
    with pytest.raises(DataError, match="day_first"):
        read_source(tmp_path)
    assert read_source(tmp_path, day_first=False)["x"] == [date(2024, 1, 31), date(2024, 1, 2)]


@pytest.mark.parametrize(("first", "second"), [("5.5%", "5.5"), ("USD 5.5", "JPY 5.5")])
def test_files_must_share_one_unit(first, second, tmp_path):
    with pytest.raises(DataError, match="but also"):
        read_source(write_files(tmp_path, [first] * 1_500, [second]), {"x": "number"})
