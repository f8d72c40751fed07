"""Validation of a portfolio that has no outcomes, and the limits on its inputs."""

import numpy as np
import pandas as pd
import pytest

import creditsql

MERTON_PROJECT = """
[data]
portfolio = "companies.parquet"
id = "id"
snapshot = "month"
[pd]
horizon = 12
method = "merton"
merton = { equity = "equity", debt = 5, rate = 0.04, equity_volatility = 0.5 }
[resources]
memory_limit = "500MB"
"""


def test_merton_portfolio_is_validated_at_its_latest_date_in_bounded_memory(tmp_path):
    months = pd.to_datetime(["2024-01-31"] * 3 + ["2024-02-29"] * 2)
    companies = pd.DataFrame({"id": [1, 2, 3, 1, 2], "month": months, "equity": [1.0, 2, 3, 4, 5]})
    companies.to_parquet(tmp_path / "companies.parquet")
    (tmp_path / "creditsql.toml").write_text(MERTON_PROJECT)
    assert creditsql.Project(tmp_path).validate().strategy()["approved"].max() == 2


def test_profit_has_the_same_interest_rate_limit_as_provisions():
    loans = pd.DataFrame({"p": 0.1, "bad": [0, 1, 0], "rate": [0.12, 1.0, 1.5], "region": "north"})
    losses = {"lgd": {"given": 0.5}, "ead": {"amount": 100}}
    model = creditsql.fit(loans, given="p", default="bad", horizon=12, segments=["region"], **losses)
    with pytest.raises(creditsql.DataError, match="negative or above 1 for 1 loans"):
        model.validate(loans, interest_rate="rate")


PRICED_LOANS = pd.DataFrame({"p": 0.1, "bad": [0, 1, 0]})
USER_SUPPLIED = {"given": "p", "default": "bad", "horizon": 12, "lgd": {"given": 0.5}, "ead": {"amount": 100}}


def test_profit_terms_can_be_overridden_although_pricing_reads_them():
    pricing = {"operating_cost": 0.01, "return_on_capital": 0.1, "capital_share": 0.1}
    model = creditsql.fit(PRICED_LOANS, interest_rate=0.2, term=24, funding_rate=0.03, pricing=pricing, **USER_SUPPLIED)
    profit = model.validate(PRICED_LOANS, funding_rate=0, term=None).strategy()["profit"].iloc[0]
    assert profit == pytest.approx(3 * (0.9 * 100 * 0.2 - 0.1 * 0.5 * 100))


def test_term_below_the_limit_of_provisions_is_accepted_for_profit():
    model = creditsql.fit(PRICED_LOANS, interest_rate=0, term=0.5, **USER_SUPPLIED)
    assert model.validate(PRICED_LOANS).strategy()["profit"].iloc[0] == pytest.approx(-3 * 0.1 * 0.5 * 100)


def test_date_feature_without_the_origination_date_names_the_column():
    months = np.arange(600) % 60
    loans = pd.DataFrame({"issued": pd.Timestamp("2020-01-01"), "bad": (months < 20) ^ (np.arange(600) % 7 == 0)})
    loans["first_credit"] = loans["issued"] - pd.to_timedelta(months * 31, unit="D")
    model = creditsql.fit(loans, default="bad", date="issued", features=["first_credit"])
    with pytest.raises(creditsql.DataError, match="no column 'issued'"):
        model.validate(loans.drop(columns="issued"))
