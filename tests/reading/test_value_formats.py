"""Numbers, dates and booleans are parsed in any common format, and an ambiguous value is an error."""

import math
from datetime import date

import pandas as pd
import pyarrow as pa
import pytest
from reader import read_source, write_file, write_single_column

import creditsql
from creditsql import DataError

NUMBER, DATE = {"x": "number"}, {"x": "date"}
AMBIGUOUS_YEAR = f"{(date.today().year + 3) % 100:02}"


@pytest.mark.parametrize(
    "expected_by_text",
    [
        {"11.89%": 0.1189, " 5 %": 0.05, "-0.5%": -0.005, "0": 0, "NA": None},
        {"$60,000.00 ": 60_000, "(500)": -500, "($1,234.50)": -1234.5, "-$5": -5, "$-5": -5, " $ -   ": 0},
        {"1.234,56": 1234.56, "100.500": 100_500, "0,5": 0.5, "1\xa0234,5 €": 1234.5, "7,5-": -7.5, "1,5E+03": 1500},
        {"5e+05": 500_000, "1E-3": 0.001, ".5": 0.5, "+7": 7, "inf": math.inf},
        {"1'234.5": 1234.5, "12,34,567": 1_234_567, "\u22123": -3, "USD 5": 5, "$6": 6},
        {"5 EUR": 5, "€6": 6},
        {"R$ 9": 9},
        {"n/a": None, "": None, " ": None, ".": None, "#N/A": None, "NULL": None, "None": None, "2.5": 2.5},
        {"5,125%": 0.05125, "12,5%": 0.125},
    ],
    ids=lambda expected_by_text: next(iter(expected_by_text)),
)
@pytest.mark.parametrize("data_types", [None, NUMBER], ids=["fit", "score"])
def test_formatted_numbers_are_parsed(expected_by_text, data_types, tmp_path):
    assert read_source(write_single_column(tmp_path, expected_by_text, ";"), data_types)["x"] == list(
        expected_by_text.values()
    )


@pytest.mark.parametrize("value", ["1,23,4", "(500", "12abc", "1-2", "-", "#DIV/0!", "1.2.3", "5 5"])
def test_invalid_number_is_rejected(value, tmp_path):
    with pytest.raises(DataError, match=r"Column 'x' holds .* on line 3 of loans.csv.*`missing`") as raised:
        read_source(write_single_column(tmp_path, ["1.5", value]), NUMBER)
    assert repr(value) in str(raised.value)
    assert read_source(write_single_column(tmp_path, ["1.5", value]), NUMBER, missing=[value])["x"] == [1.5, None]


def test_ambiguous_decimal_mark_requires_setting(tmp_path):
    path = write_single_column(tmp_path, ["500", "100.500"], ";")
    with pytest.raises(DataError, match=r"'x' holds '100.500' on line 3 .*decimal ="):
        read_source(path)
    assert read_source(path, decimal=",")["x"] == [500, 100_500]
    assert read_source(path, decimal={"X": "."})["x"] == [500, 100.5]
    assert read_source(write_single_column(tmp_path, ["1,234", "1.234"]))["x"] == [1234, 1.234]


def test_other_column_determines_decimal_mark(tmp_path):
    assert read_source(write_file(tmp_path, "a;x\n0,5;100.500\n"))["x"] == [100_500]
    assert read_source(write_file(tmp_path, "a;x\n0.5;100.500\n"))["x"] == [100.5]


def test_values_take_precedence_over_stale_setting(tmp_path):
    assert read_source(write_single_column(tmp_path, ["1.234", "12.5"], ";"), decimal=",")["x"] == [1.234, 12.5]
    with pytest.raises(DataError, match="contradict"):
        read_source(write_file(tmp_path, "a;x\n0.5;100.500\n"), decimal=",")
    dates = read_source(write_single_column(tmp_path, ["01/02/2020", "01/31/2020"]), day_first=True)
    assert dates["x"] == [date(2020, 1, 2), date(2020, 1, 31)]


@pytest.mark.parametrize("values", [["1.5", "1,5"], ["13/01/2020", "01/13/2020"], ["5%", "5"]])
def test_conflicting_formats_in_one_column_are_rejected(values, tmp_path):
    with pytest.raises(DataError, match="but also"):
        read_source(write_single_column(tmp_path, values, ";"))


def test_percent_setting_selects_units(tmp_path):
    path = write_single_column(tmp_path, ["11.89%", "5"])
    assert read_source(path, percent="points")["x"] == [11.89, 5]
    assert read_source(path, percent={"x": "fraction"})["x"] == [0.1189, 5]


@pytest.mark.parametrize(
    "expected_by_text",
    [
        {"Dec-11": (2011, 12, 1), "Sep-2016": (2016, 9, 1), "28-Feb-97": (1997, 2, 28), "Jan-62": (1962, 1, 1)},
        {"31/01/2020": (2020, 1, 31), "1/2/2020": (2020, 2, 1), "03/04/99": (1999, 4, 3)},
        {"1/31/2020 11:59 PM": (2020, 1, 31), "1/2/2020": (2020, 1, 2)},
        {"01.02.2020": (2020, 2, 1)},
        {"01/01/2020": (2020, 1, 1), "2020/2/3": (2020, 2, 3), "2020-02": (2020, 2, 1), "02/2020": (2020, 2, 1)},
        {"01DEC2011:00:00:00": (2011, 12, 1), "March 5, 2020": (2020, 3, 5), "5 Mar 2020": (2020, 3, 5)},
        {"2020-02-03T23:00:00Z": (2020, 2, 3), "9999-12-31": (9999, 12, 31)},
    ],
    ids=lambda expected_by_text: next(iter(expected_by_text)),
)
@pytest.mark.parametrize("data_types", [None, DATE], ids=["fit", "score"])
def test_formatted_dates_are_parsed(expected_by_text, data_types, tmp_path):
    assert read_source(write_single_column(tmp_path, expected_by_text), data_types)["x"] == [
        date(*fields) for fields in expected_by_text.values()
    ]


def test_digits_are_date_only_if_type_is_date(tmp_path):
    path = write_single_column(tmp_path, ["20111203", "201112"])
    assert read_source(path)["x"] == [20111203, 201112]
    assert read_source(path, DATE)["x"] == [date(2011, 12, 3), date(2011, 12, 1)]
    assert read_source(pa.table({"x": [20111203]}), DATE)["x"] == [date(2011, 12, 3)]


@pytest.mark.parametrize("value", ["31/02/2020", "2020-13-01", "40878", "1-Dec", "soon"])
def test_invalid_date_is_rejected(value, tmp_path):
    with pytest.raises(DataError, match=f"'{value}' on line 3"):
        read_source(write_single_column(tmp_path, ["2020-01-01", value]), DATE)


@pytest.mark.parametrize("value", ["01/02/2020", "23-02-20"])
def test_ambiguous_day_order_requires_setting(value, tmp_path):
    path = write_single_column(tmp_path, [value])
    with pytest.raises(DataError, match=f"'x' holds '{value}' on line 2 .*day_first"):
        read_source(path)
    assert read_source(path, day_first=True)["x"] == [date(2020, 2, int(value[:2]))]


def test_century_follows_column_name_or_setting(tmp_path):
    def read_year(name, **settings):
        return read_source(write_single_column(tmp_path, [f"Jan-{AMBIGUOUS_YEAR}"], name=name), **settings)[name][
            0
        ].year

    assert read_year("earliest_cr_line") == read_year("x", two_digit_years="past") == 1900 + int(AMBIGUOUS_YEAR)
    assert read_year("maturity") == read_year("x", two_digit_years={"x": "future"}) == 2000 + int(AMBIGUOUS_YEAR)
    with pytest.raises(DataError, match="two_digit_years"):
        read_year("x")


@pytest.mark.parametrize(
    "values", [["007", "12"], ["1", "2", "3+"], ["1-10", "3-12"], ["12345678901234567890"], ["01.11", "10.20"]]
)
def test_codes_stay_text(values, tmp_path):
    assert read_source(write_single_column(tmp_path, values))["x"] == values


def test_ids_are_never_rounded(tmp_path):
    assert read_source(write_single_column(tmp_path, [2**53 + 1, "1e+05", "7.0"]), id_columns=["x"])["x"] == [
        2**53 + 1,
        100_000,
        7,
    ]
    assert read_source(write_single_column(tmp_path, ["1.10", "1.1"]), id_columns=["x"])["x"] == ["1.10", "1.1"]


@pytest.mark.parametrize(
    ("early_value", "late_value", "data_type", "expected"),
    [
        ("0", "0.4", "number", 0.4),
        ("0", "0.4", None, 0.4),
        ("5", "00123", None, "00123"),
        ("5.5", "NA", "number", None),
        ("5.5", "$1,200", "number", 1200),
        ("1.500", "2,5", "number", 2.5),
        ("", "5%", "number", 0.05),
        ("", "2020-01-31", None, date(2020, 1, 31)),
        ("2020-01-31", "Dec-11", "date", date(2011, 12, 1)),
    ],
)
def test_format_that_first_appears_after_30000_rows_is_parsed(early_value, late_value, data_type, expected, tmp_path):
    assert (
        read_source(write_single_column(tmp_path, [early_value] * 30_000 + [late_value]), {"x": data_type})["x"][-1]
        == expected
    )


@pytest.mark.parametrize(("early_value", "late_value"), [("5", "100.500"), ("5.5", "oops"), ("5%", "5"), ("5.5", "5%")])
def test_late_ambiguous_value_is_rejected_with_line_number(early_value, late_value, tmp_path):
    with pytest.raises(DataError, match=r"Column 'x' holds .* on line (3,002|2) of") as raised:
        read_source(write_single_column(tmp_path, [early_value] * 3_000 + [late_value], ";"), NUMBER)
    assert repr(late_value) in str(raised.value)


def test_boolean_words_are_parsed(tmp_path):
    path = write_single_column(tmp_path, ["TRUE", "no", " Y", "0", ""])
    assert read_source(path, {"x": "boolean"})["x"] == [True, False, True, False, None]
    with pytest.raises(DataError, match="'2' on row 2 of the data frame"):
        read_source(pa.table({"x": [1, 2]}), {"x": "boolean"})


def test_text_in_data_frame_is_parsed_like_file():
    frame = pd.DataFrame({"rate": ["5%", "7.5%"], "zip": ["123", "456"], "income": [5, "n/a"]})
    assert read_source(frame) == {"rate": [0.05, 0.075], "zip": ["123", "456"], "income": [5, None]}


def test_nan_in_untyped_column_fails_condition(tmp_path):
    model = creditsql.fit(None, given=0.1, in_default="x > 90")
    for loans in (pa.table({"x": [120.5, math.nan]}), write_single_column(tmp_path, ["120.5", "NaN"])):
        assert list(model.score(loans)["in_default"]) == [True, False]


def test_ambiguous_untyped_amount_is_rejected(tmp_path):
    model = creditsql.fit(None, given=0.1, lgd={"given": 0.5}, ead={"amount": "x"})
    path = write_single_column(tmp_path, ["100.500"], ";")
    with pytest.raises(DataError, match="decimal"):
        model.score(path)
    assert list(model.score(path, decimal=",")["ead"]) == [100_500]
