"""Real files, as their publishers saved them, against pandas' reading of the clean originals."""

from datetime import date

import pandas as pd
import pytest
from reader import read_source
from shared_files import locate_shared

import creditsql


def locate_saved_file(name):
    return locate_shared(f"data/as-saved/{name}")


def test_xls_with_two_header_rows_matches_original():
    loans = pd.DataFrame(read_source(locate_saved_file("taiwan_two_header_rows.xls")))
    clean = pd.read_csv(locate_shared("data/taiwan_cards.csv"), nrows=10_000)
    assert list(loans.columns[:-1]) == list(clean.columns[:-1])
    assert (loans.to_numpy() == clean.to_numpy()).all()


def test_space_delimited_file_is_fitted():
    training = creditsql.fit(
        locate_saved_file("south_german_spaces.asc"), default="kredit = 0", holdout=0
    ).spec.development.training
    assert (training.loans, training.defaults) == (1_000, 300)


def test_percent_signs_and_two_digit_years_are_parsed():
    path = locate_saved_file("lendingclub_percent_and_short_dates.csv")
    loans, raw = read_source(path), pd.read_csv(path)
    assert (loans["int_rate"][0], loans["issue_d"][0]) == (0.1189, date(2009, 8, 1))
    assert loans["int_rate"] == pytest.approx(list(raw["int_rate"].str.rstrip("%").astype(float) / 100))
    assert loans["issue_d"] == list(pd.to_datetime(raw["issue_d"], format="%b-%y").dt.date)


def test_wide_file_matches_pandas():
    path = locate_saved_file("lendingclub_wide_open_loans.csv")
    loans, raw = pd.DataFrame(read_source(path)), pd.read_csv(path)
    assert loans.shape == (2_000, 145)
    assert loans["issue_d"][0] == date(2016, 9, 1)
    numbers = raw.select_dtypes("number").astype(float)
    pd.testing.assert_frame_equal(loans[numbers.columns].astype(float), numbers, check_exact=True)


def test_file_corrupted_by_excel_is_rejected(tmp_path, caplog):
    model = creditsql.fit(locate_shared("data/forage_loans.csv"), default="default", id="customer_id")
    damaged = locate_saved_file("forage_damaged_by_excel.csv")
    with pytest.raises(creditsql.DataError, match="'income' is mostly far larger"):
        model.score_file(damaged, tmp_path / "scores.csv")
    assert not list(tmp_path.iterdir())
    (tmp_path / "few.csv").write_text("\n".join(damaged.read_text().splitlines()[:30]))
    assert len(model.score(tmp_path / "few.csv")) == 29
    assert "'income' is mostly far larger" in caplog.text


def test_real_drift_passes_unit_checks(caplog):
    loans = pd.read_csv(locate_shared("data/lendingclub_2007_2011.csv.gz"))
    features = list(loans.loc[:, "loan_amnt":"pub_rec_bankruptcies"])
    model = creditsql.fit(
        loans[loans["issue_d"] < "2011"],
        default="loan_status LIKE '%Charged Off'",
        id="id",
        date="issue_d",
        features=features,
        lgd={"recovered": "recoveries"},
        ead={"amount": "funded_amnt", "at_default": "funded_amnt - total_rec_prncp"},
    )
    later = loans[loans["issue_d"] >= "2011"]
    portfolios = [
        later,
        later[:100],
        later[later["grade"] == "A"],
        later[later["grade"] >= "F"],
        later[later["term"] == 60],
    ]
    for portfolio in portfolios:
        assert model.score(portfolio)["el"].notna().all()
    assert "is scored although" not in caplog.text
