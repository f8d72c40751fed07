"""Numbers with a currency or another unit are numbers or an error, and never categories."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from reader import read_source, write_single_column

import creditsql
from creditsql import DataError

AMOUNTS = list(range(15_000, 45_000, 1_000))


@pytest.mark.parametrize("template", ["{} kr", "kr. {}", "{}kr", "{} zł", "{} Kč", "{} Ft", "CZK {}", "{}円", "Rs. {}"])
def test_amount_with_currency_is_number(template, tmp_path):
    assert read_source(write_single_column(tmp_path, map(template.format, AMOUNTS)))["x"] == AMOUNTS


@pytest.mark.parametrize("template", ["{} kg", "{} m²", "{}k", "{} TL", "{},50 €/Monat", "Q {}.50", "{} sq ft"])
def test_number_with_other_unit_is_rejected(template, tmp_path):
    values = [template.format(amount) for amount in AMOUNTS for _ in range(200)]  # few distinct values come first
    path = write_single_column(tmp_path, values)
    with pytest.raises(DataError, match=r"'x' holds .* on line 2 .* with the unit .*types"):
        read_source(path)
    assert read_source(path, types={"x": "text"})["x"] == values


@pytest.mark.parametrize(
    "values",
    [
        [" 36 months", " 60 months"],
        ["< 1 year", "1 year", *[f"{years} years" for years in range(2, 10)], "10+ years"],
        [f"Region {index}" for index in range(30)],
        [f"{index}{letter}" for index in range(1, 9) for letter in "ABCDE"],
        [f"{prefix}xx" for prefix in range(100, 999, 7)],
    ],
    ids=lambda values: values[0],
)
def test_categories_with_digits_stay_text(values, tmp_path):
    assert read_source(write_single_column(tmp_path, values))["x"] == values


@pytest.mark.parametrize("data_types", [None, {"x": "number"}], ids=["fit", "score"])
@pytest.mark.parametrize("row_count", [2, 3_000])
@pytest.mark.parametrize(("first", "second"), [("USD 1000.50", "JPY 1000.50"), ("$5", "5 €"), ("5 kr", "5 zł")])
def test_two_currencies_are_rejected(first, second, row_count, data_types, tmp_path):
    with pytest.raises(DataError, match=rf"{second}' on line {row_count + 2:,} .* another currency"):
        read_source(write_single_column(tmp_path, [first] * row_count + [second]), data_types)


def test_income_with_currency_gives_same_scorecard():
    random = np.random.default_rng(0)
    income = random.integers(15, 60, 1_000) * 1_000
    loans = pd.DataFrame({"income": income, "bad": random.random(1_000) < 6_000 / income})
    expected = creditsql.fit(loans, default="bad", holdout=0).scorecard()
    actual = creditsql.fit(loans.assign(income=loans.income.map("{} kr".format)), default="bad", holdout=0).scorecard()
    pd.testing.assert_frame_equal(actual, expected)


def test_month_before_year_is_parsed_where_date_is_expected(tmp_path):
    path = write_single_column(tmp_path, ["012020", "122019", "202002"])
    assert read_source(path, {"x": "date"})["x"] == [date(2020, 1, 1), date(2019, 12, 1), date(2020, 2, 1)]
    with pytest.raises(DataError, match="'132020' on line 3"):
        read_source(write_single_column(tmp_path, ["012020", "132020"]), {"x": "date"})
