"""Delimiters, encodings, titles, notes and totals do not change the loans that are read."""

import codecs

import pytest
from reader import read_source, write_file

from creditsql import DataError, ProjectError

HEADER = "id,amount,rate,town\n"
ROWS = "1,500,0.1,Zürich\n2,1200,0.25,Bad Ems\n3,800,,Köln\n4,100,0.5,Köln\n"
CLEAN = HEADER + ROWS
LOANS = {
    "id": [1, 2, 3, 4],
    "amount": [500, 1200, 800, 100],
    "rate": [0.1, 0.25, None, 0.5],
    "town": ["Zürich", "Bad Ems", "Köln", "Köln"],
}
SILENT_LAYOUTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "   ").replace("Bad Ems", '"Bad Ems"').replace("\n", " \n "),
    "space after the comma": CLEAN.replace(",", ", "),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).replace("Köln\n", "Köln\r", 1),
    "no last line end": CLEAN.strip(),
    "UTF-8 mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "blank rows": "\n" + CLEAN.replace("\n2,", "\n\n  \n,,,\n2,") + ",,,\n\n\x1a",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": HEADER + ROWS.replace("\n", ",\n"),
    "trailing separator in the header": HEADER.replace("\n", ",\n") + ROWS,
    "spaces around names": " id, amount ,rate\xa0,town \n" + ROWS,
}
ANNOTATED_LAYOUTS = {
    "title": "Loan book, March\n\n" + CLEAN,
    "padded title": "Loan book,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-03-01\nRows,4\nBy,risk,system,prod\n\n" + CLEAN.replace("\n", ",\n"),
    "Excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "placeholder names": ",X1,X2,Y\n" + CLEAN,
    "group names": "Loan,,Terms,\n" + CLEAN,
    "descriptions below": HEADER + "Loan number,Amount lent,Yearly rate,Home town\n" + ROWS,
    "descriptions above": "Loan number,Amount lent,Yearly rate,Home town\n" + CLEAN,
    "units": HEADER + ",EUR,-,\n" + ROWS,
    "rule under the header": HEADER + "---,------,----,----\n" + ROWS + "\n(4 rows affected)\n",
    "header again": CLEAN.replace("\n3,", f"\n{HEADER}3,"),
    "totals": CLEAN + "Total,2600,0.85,\n",
    "short totals": CLEAN + "Grand total:,2600\n",
    "subtotals": CLEAN.replace("\n3,", "\nSubtotal,1700,,\n3,"),
    "totals with no label": CLEAN + ",2600,,\n",
    "Lending Club": "Notes offered by Prospectus (https://example.com/prospectus)\n"
    + CLEAN.replace("\n3,", "\n\n\nLoans that do not meet the credit policy\n3,")
    + "\n\nTotal amount funded in policy code 1: 2600\nTotal amount funded in policy code 2: 0\n",
    "Lending Club through Excel": "Notes offered,,,\n" + CLEAN + ",,,\nTotal amount funded in policy code 1: 2600,,,\n",
}
MANY_ROWS = "".join(f"{index},500,0.5,Bern\n" for index in range(5, 5_000))


@pytest.mark.parametrize("name", SILENT_LAYOUTS)
def test_layout_gives_same_loans_without_warning(name, tmp_path, caplog):
    assert read_source(write_file(tmp_path, SILENT_LAYOUTS[name])) == LOANS
    assert not caplog.text


@pytest.mark.parametrize("name", ANNOTATED_LAYOUTS)
def test_annotation_rows_are_skipped_with_warning(name, tmp_path, caplog):
    assert read_source(write_file(tmp_path, ANNOTATED_LAYOUTS[name])) == LOANS
    assert "skipped line" in caplog.text


@pytest.mark.parametrize("late_row", [",,,\n", "   \n", "Total,1,1,\n", "A late note\n", HEADER, "\r\n"])
def test_late_annotation_row_drops_no_loan(late_row, tmp_path):
    path = write_file(tmp_path, CLEAN + MANY_ROWS + late_row + "5000,7,0.5,Bern\n")
    loans = read_source(path, {"id": "number", "amount": "number"})
    assert loans["id"] == list(range(1, 5_001))
    assert loans["amount"][-1] == 7


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9,100,0.5,Bern,extra\n", "has 5 fields"),
        ("9,100\n", "has 2 fields"),
        ("9\n", "has 1 field,"),
        ("9;100;0.5;Bad Ems\n", "has 1 field,"),
        ('9,100,0.5,"Bern\n', "quote"),
    ],
)
@pytest.mark.parametrize(("preceding_rows", "line"), [("", "6"), (MANY_ROWS, "5,001")], ids=["early", "late"])
def test_malformed_row_is_rejected_with_line_number(row, message, preceding_rows, line, tmp_path):
    with pytest.raises(DataError, match=f"Line {line} of loans.csv.*{message}"):
        read_source(write_file(tmp_path, CLEAN + preceding_rows + row), {"amount": "number"})


def test_loans_that_resemble_annotations_are_kept(tmp_path, caplog):
    text = (
        "name,cover,amount\nTotal Gas Ltd,,NA\nAnn Lee,Total,5\nTotal,Part,6\nBo Yu,,\nSum Ting,Total,8\nTotal,Part,9\n"
    )
    assert read_source(write_file(tmp_path, text))["amount"] == [None, 5, 6, None, 8, 9]
    assert read_source(write_file(tmp_path, "made,x\n5 Mar 2020,\n6 Mar 2020,1\n7 Mar 2020,\n"))["x"] == [None, 1, None]
    assert read_source(write_file(tmp_path, CLEAN + ",900,,\n"))["amount"][-1] == 900
    assert not caplog.text


def test_corrupt_first_loan_is_not_detected_as_header(tmp_path):
    with pytest.raises(DataError, match="'tbc' on line 2"):
        read_source(write_file(tmp_path, HEADER + "9,tbc,tbc,Ulm\n" + ROWS), {"amount": "number"})


def test_quoted_values_keep_delimiters_and_newlines(tmp_path):
    text = 'id,"a note"\n1,"a;b, ""c""\n\nTotal"\n2,5" pipe\n'
    assert read_source(write_file(tmp_path, text))["a note"] == ['a;b, "c"\n\nTotal', '5" pipe']
    with pytest.raises(DataError, match="'x' on line 6"):
        read_source(write_file(tmp_path, text + "x,y\n"), {"id": "number"})


def test_single_column_and_empty_files_are_handled(tmp_path):
    assert read_source(write_file(tmp_path, "loan amount\n5\n\n7\n\n")) == {"loan amount": [5, None, 7]}
    assert read_source(write_file(tmp_path, "status\nFully Paid\nCharged Off\n")) == {
        "status": ["Fully Paid", "Charged Off"]
    }
    assert read_source(write_file(tmp_path, HEADER)) == {name: [] for name in LOANS}
    with pytest.raises(DataError, match="is empty"):
        read_source(write_file(tmp_path, "\n"))


def test_windows_encodings_are_detected_or_configured(tmp_path, caplog):
    assert read_source(write_file(tmp_path, CLEAN.encode("cp1252"))) == LOANS
    assert "Windows-1252" in caplog.text
    polish = CLEAN.replace("Köln", "Łódź")
    assert read_source(write_file(tmp_path, polish.encode("cp1250")), encoding="cp1250")["town"][2] == "Łódź"
    with pytest.raises(DataError, match="`encoding`"):
        read_source(write_file(tmp_path, CLEAN.encode("utf-16-le")))
    assert read_source(write_file(tmp_path, CLEAN.encode("utf-16-le")), encoding="utf-16-le") == LOANS


def test_settings_override_the_layout(tmp_path):
    assert read_source(write_file(tmp_path, CLEAN.replace(",", "~")), delimiter="~") == LOANS
    assert list(read_source(write_file(tmp_path, "a,b,c,d\n" + CLEAN), header_row=2)) == list(LOANS)
    with pytest.raises(DataError, match="`header_row`"):
        read_source(write_file(tmp_path, CLEAN), header_row=40)


def test_names_match_in_any_case_and_order(tmp_path):
    path = write_file(tmp_path, " RATE ,Id\n0.5,1\n")
    assert read_source(path, {"id": "number", "rate": "number"}) == {"id": [1], "rate": [0.5]}
    with pytest.raises(DataError, match="two columns named 'Rate' and 'rate'"):
        read_source(write_file(tmp_path, "Rate,rate \n1,2\n"))


def test_size_limits_are_enforced(tmp_path):
    from creditsql.sqlgen.expressions import parse_expression

    with pytest.raises(DataError, match="5,001 columns, and the limit is 5,000"):
        read_source(write_file(tmp_path, ",".join(f"c{index}" for index in range(5_001))))
    assert len(read_source(write_file(tmp_path, CLEAN + f"5,1,1,{'x' * 1_900_000}\n"))["town"][-1]) == 1_900_000
    for preceding_rows in ("", MANY_ROWS):
        with pytest.raises(DataError, match="limit of 2,000,000 bytes"):
            read_source(write_file(tmp_path, CLEAN + preceding_rows + f"5,1,1,{'x' * 2_100_000}\n"))
    assert parse_expression(" + ".join(["a"] * 150), []).columns == ["a"]
    for text in (" + ".join(["a"] * 300), "(" * 500 + "a" + ")" * 500, f"a = '{'x' * 100_000}'"):
        with pytest.raises(ProjectError, match="past the limit"):
            parse_expression(text, [])
