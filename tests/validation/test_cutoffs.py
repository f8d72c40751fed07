"""Cut-off analysis, profit and adverse impact, against loan-level calculations."""

import numpy as np
import pandas as pd
import pytest
from validation_portfolio import SETTINGS, generate_portfolio

import creditsql
from creditsql import DataError, ProjectError

PROFIT_SETTINGS = {"interest_rate": "rate", "term": "term", "funding_rate": 0.03}


@pytest.fixture(scope="module")
def model():
    return creditsql.fit(
        generate_portfolio(), **SETTINGS, **PROFIT_SETTINGS, weight="weight", group="sex", cutoff_pd=0.25
    )


@pytest.fixture(scope="module")
def loans(model):
    loans = generate_portfolio(1_500, seed=1).query("weight > 0")
    loans.loc[loans.index[:20], "rate"] = 0
    return loans.join(model.score(loans, ["score", "pd", "ead", "el", "decision"]))


@pytest.fixture(scope="module")
def validation(model, loans):
    return model.validate(loans)


def compute_margin(loan, horizon):
    """Sum the net interest margin month by month, on a loan with level payments."""
    monthly_rate = loan.rate / 12
    balance = loan.amount
    payment = balance * monthly_rate / (1 - (1 + monthly_rate) ** -loan.term) if monthly_rate else balance / loan.term
    total = 0
    for _ in range(min(loan.term, horizon)):
        total += balance * (loan.rate - PROFIT_SETTINGS["funding_rate"]) / 12
        balance += balance * monthly_rate - payment
    return total


def test_every_cutoff_matches_filtering_the_loans(validation, loans):
    margins = [compute_margin(loan, 12) for loan in loans.itertuples()]
    loans = loans.assign(profit=(1 - loans["pd"]) * margins - loans["el"])
    table = validation.strategy()
    assert table["cutoff"].tolist() == sorted(loans["score"].unique())
    for row in table.iloc[::7].to_dict("records"):
        approved = loans[loans["score"] >= row["cutoff"]]
        expected = {name: approved[name] @ approved["weight"] for name in ("amount", "ead", "el", "profit")}
        rate = approved["weight"].sum() / loans["weight"].sum()
        expected |= {"approval_rate": rate, "rejection_rate": 1 - rate, "cutoff_pd": approved["pd"].max()}
        expected["bad_rate"] = np.average(approved["bad"], weights=approved["weight"])
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(("horizon", "term"), [("lifetime", "term"), (6, None)])
def test_profit_accrues_over_the_horizon(loans, horizon, term):
    settings = {"given": "0.1", "default": "bad", "lgd": {"given": 0.5}, "ead": {"amount": "amount"}}
    model = creditsql.fit(loans, **settings, **PROFIT_SETTINGS | {"term": term}, horizon=horizon)
    if term:
        margins = [compute_margin(loan, 999) for loan in loans.itertuples()]
    else:
        margins = loans["amount"] * (loans["rate"] - 0.03) / 2
    expected = 0.9 * np.sum(margins) - 0.05 * loans["amount"].sum()
    assert model.validate(loans).strategy()["profit"][0] == pytest.approx(expected, rel=1e-9)


def test_find_cutoff_meets_each_target(validation):
    table = validation.strategy()
    actual = validation.find_cutoff(approval_rate=0.7)
    assert actual["approval_rate"] >= 0.7 > table[table["cutoff"] > actual["cutoff"]]["approval_rate"].max()
    actual = validation.find_cutoff(bad_rate=0.1)
    assert actual["bad_rate"] <= 0.1 < table[table["cutoff"] < actual["cutoff"]]["bad_rate"].min()
    assert validation.find_cutoff(most_profit=True)["profit"] == table["profit"].max() > table["profit"][0]
    assert validation.find_cutoff(approval_rate=1)["cutoff"] == table["cutoff"].min()


def test_adverse_impact_matches_the_decision_column(validation, loans):
    approved = (loans["decision"] == "approve") * loans["weight"]
    rates = approved.groupby(loans["sex"]).sum() / loans["weight"].groupby(loans["sex"]).sum()
    actual = validation.adverse_impact().set_index("group")
    assert actual["approval_rate"].to_dict() == pytest.approx(rates.to_dict())
    assert actual["adverse_impact_ratio"].to_dict() == pytest.approx({"f": 1, "m": rates["m"] / rates["f"]})
    assert validation.adverse_impact(reference="m")["adverse_impact_ratio"][0] == pytest.approx(rates["f"] / rates["m"])
    assert validation.at_cutoff()["approved"] == pytest.approx(approved.sum())


def test_cutoff_analysis_requires_no_outcomes(model, loans):
    validation = model.validate(loans.drop(columns=["bad", "exposure", "recovered"]), cutoff=600)
    assert validation.samples == ["portfolio"] and validation.strategy()["bad_rate"].isna().all()
    assert validation.find_cutoff(bad_rate=0.1)["expected_bad_rate"] <= 0.1
    assert validation.adverse_impact()["approved"].sum() == loans["weight"][loans["score"] >= 600].sum()
    with pytest.raises(ProjectError, match="requires outcomes"):
        validation.metrics()


def test_null_group_values_form_a_separate_group(model, loans):
    actual = model.validate(loans.assign(sex=loans["sex"].replace("m", None))).adverse_impact()
    assert set(actual["group"]) == {"f", "Missing"}


def test_the_group_is_never_a_feature(model, loans):
    with pytest.raises(ProjectError, match="never be a feature"):
        model.validate(loans, group="purpose")
    columns = ["bad", "bureau", "purpose"]
    scorecard = creditsql.fit(generate_portfolio()[columns], default="bad", group="purpose").scorecard()
    assert "purpose" not in set(scorecard["feature"])
    with pytest.raises(ProjectError, match="group"):
        creditsql.fit(generate_portfolio(), default="bad", group="purpose", features=["purpose", "bureau"])


def test_invalid_strategy_arguments_are_rejected(model, validation, loans):
    with pytest.raises(DataError, match="12 for 12%"):
        model.validate(loans.assign(rate=loans["rate"] * 100))
    with pytest.raises(ProjectError, match="exactly one target"):
        validation.find_cutoff()
    with pytest.raises(ProjectError, match="8 for 80%"):
        validation.find_cutoff(approval_rate=80)
    with pytest.raises(ProjectError, match="unknown key 'cut_off'"):
        model.validate(loans, cut_off=600)
    defaulted_loans = pd.DataFrame({"p": [0.5, 0.6], "bad": 1})
    pd_only_validation = creditsql.fit(defaulted_loans, given="p", default="bad").validate(defaulted_loans)
    with pytest.raises(DataError, match="the lowest is 100"):
        pd_only_validation.find_cutoff(bad_rate=0.1)
    with pytest.raises(ProjectError, match="requires `interest_rate`"):
        pd_only_validation.find_cutoff(most_profit=True)
