"""Fitting LGD and EAD, and the rules that turn them into expected loss."""

import numpy as np
import pandas as pd
import pytest
from model_fixtures import assert_matches_oracle, to_records
from shared_files import locate_shared

import creditsql
from creditsql import DataError


def fit_loss(defaults, **sections):
    """Fit only the loss models, on loans that all defaulted."""
    return creditsql.fit(pd.DataFrame(defaults).assign(bad=1), default="bad", given=0.1, holdout=0, **sections)


def build_user_supplied_model(**sections):
    return creditsql.fit(None, given="p", **sections)


def test_lgd_combines_recovery_probability_and_rate():
    loans = {"lent": [1000] * 5, "owed": [400] * 5, "back": [0, 0, 100, 300, None]}
    model = fit_loss(loans, lgd={"recovered": "back"}, ead={"amount": "lent", "at_default": "owed"})
    scored = model.score({"lent": 2000}).iloc[0]
    assert [scored["lgd"], scored["ead"], scored["el"]] == pytest.approx([1 - 0.5 * 0.5, 800, 0.1 * 0.75 * 800])
    assert any("1 left out" in diagnostic.message for diagnostic in model.spec.development.notices)


@pytest.mark.parametrize(("recovered", "lgd"), [([0, 0], 1), ([100, 100], 0), ([250, 50], 0.25), ([-10, 50], 0.75)])
def test_lgd_stays_within_zero_and_one(recovered, lgd):
    model = fit_loss({"lent": [100, 100], "back": recovered}, lgd={"recovered": "back"}, ead={"amount": "lent"})
    assert model.score({"lent": 1})["lgd"].item() == pytest.approx(lgd)


def test_fully_drawn_limit_is_excluded_from_ccf():
    loans = {"line": [1000, 1000], "drawn": [600, 1000], "owed": [900, 1000]}
    model = fit_loss(loans, ead={"amount": "drawn", "limit": "line", "at_default": "owed"})
    assert model.spec.ccf.intercept == 0.75
    assert any("1 left out" in diagnostic.message for diagnostic in model.spec.development.notices)
    cards = pd.DataFrame({"line": [1000, 1000, 1000, None], "drawn": [200, 1200, -5000, 200]})
    assert [row["ead"] for row in to_records(model.score(cards))] == [800, 1200, 0, None]


def test_revolving_exposure_is_at_least_drawn_amount():
    loans = {"line": [1000, 1000], "drawn": [600, 500], "owed": [100, 200]}
    model = fit_loss(loans, ead={"amount": "drawn", "limit": "line", "at_default": "owed"})
    assert model.score({"line": 1000, "drawn": 300})["ead"].item() == 300


def test_nearly_drawn_limits_do_not_distort_total_exposure():
    loans = pd.DataFrame({"line": [1000] * 3, "drawn": [999, 200, 500], "owed": [1100, 600, 700]})
    model = fit_loss(loans, ead={"amount": "drawn", "limit": "line", "at_default": "owed"})
    assert model.score(loans)["ead"].sum() == pytest.approx(2400)


def test_live_portfolio_uses_current_balance():
    history = pd.DataFrame({"lent": [1000, 1000], "owed": [500, 500]})
    ead = {"amount": "lent", "at_default": "owed", "balance": "now"}
    flags = {"closed": "status = 'Paid'", "in_default": "status = 'Default'"}
    model = fit_loss(history, lgd={"given": 0.5}, ead=ead, **flags)
    portfolio = pd.DataFrame(
        {"now": [300, 300, 300, 300, None], "status": ["Current", "Paid", "Default", None, "Current"]}
    )
    scored = model.score(portfolio)
    assert [(row["ead"], row["el"]) for row in to_records(scored)] == [
        (300, 15),
        (0, 0),
        (300, 150),
        (300, 15),
        (None,) * 2,
    ]
    assert list(scored["in_default"]) == [False, False, True, False, False]
    assert model.spec.settings.basis == "current balance"


def test_missing_input_gives_null_not_bound():
    model = build_user_supplied_model(lgd={"given": "loss"}, ead={"amount": "lent"})
    loans = pd.DataFrame({"p": [None, 0.1, 0.1, 0, 1], "loss": [0.5, None, 0.5, 1, 1], "lent": [10, 10, None, 10, 10]})
    scored = to_records(model.score(loans))
    assert [row["el"] for row in scored] == [None, None, None, 0, 10]
    assert_matches_oracle(model, to_records(loans), scored)


@pytest.mark.parametrize(
    ("sections", "absent"), [({}, ["lgd", "ead"]), ({"lgd": {"given": 0.5}}, ["ead"]), ({"ead": {"given": 9}}, ["lgd"])]
)
def test_unconfigured_output_is_null(sections, absent):
    (row,) = to_records(build_user_supplied_model(**sections).score({"p": 0.1}))
    assert [name for name in ("pd", "lgd", "ead", "el") if row[name] is None] == [*absent, "el"]


@pytest.mark.parametrize("loan_count", [1, 3])
@pytest.mark.parametrize(("column", "label"), [("p", "PD"), ("loss", "LGD"), ("share", "CCF")])
@pytest.mark.parametrize("value", [45, -0.1])
def test_user_supplied_rate_out_of_range_is_rejected(column, label, value, loan_count):
    model = build_user_supplied_model(lgd={"given": "loss"}, ead={"amount": "lent", "limit": "line", "ccf": "share"})
    loan = {"p": 0.1, "loss": 0.4, "share": 0.5, "lent": 1, "line": 2} | {column: value}
    with pytest.raises(DataError, match=f"given {label} .* but is {value}"):
        model.score(pd.DataFrame([loan] * loan_count), ["el"])


def test_lgd_fit_without_finished_workout_is_rejected():
    with pytest.raises(DataError, match=r"LGD cannot be fitted.*unfinished workout"):
        fit_loss({"lent": [1, 2], "back": [np.nan] * 2}, lgd={"recovered": "back"}, ead={"amount": "lent"})


@pytest.fixture(scope="module")
def workouts():
    random = np.random.default_rng(0)
    loans = pd.DataFrame({"lent": 1000.0, "noise": random.normal(size=3000), "secured": random.random(3000) < 0.4})
    recovers = random.random(3000) < np.where(loans["secured"], 0.9, 0.5)
    return loans.assign(back=1000 * recovers * random.beta(np.where(loans["secured"], 6, 1), 9))


def test_only_significant_features_are_selected(workouts):
    model = fit_loss(workouts, lgd={"recovered": "back", "features": ["noise", "SECURED"]}, ead={"amount": "lent"})
    assert [[feature.name for feature in regression.features] for regression in model.spec.regressions.values()] == [
        ["secured"]
    ] * 2
    predicted = model.score(workouts)["lgd"].groupby(workouts["secured"]).mean()
    realised = (1 - workouts["back"] / 1000).groupby(workouts["secured"]).mean()
    assert list(predicted) == pytest.approx(list(realised), abs=0.003)


@pytest.mark.parametrize(("missing_count", "expected_features"), [(2, []), (60, ["noise"])])
def test_missing_bin_needs_minimum_loan_count(workouts, missing_count, expected_features):
    loans = workouts[~workouts["secured"]].copy()
    loans.loc[loans.index[:missing_count], ["noise", "back"]] = [np.nan, 1000]
    model = fit_loss(loans, lgd={"recovered": "back", "features": ["noise"]}, ead={"amount": "lent"})
    assert [feature.name for feature in model.spec.recovery.rate.features] == expected_features


def test_mortgage_lgd_rises_with_loan_to_value_and_has_the_right_mean():
    loans = pd.read_csv(locate_shared("data/mortgage_lgd.csv"))
    lgd = {"recovered": "1 - lgd_time", "features": ["LTV", "purpose1"]}
    predicted = fit_loss(loans, lgd=lgd, ead={"amount": "1"}).score(loans)["lgd"]
    assert predicted.mean() == pytest.approx(loans["lgd_time"].mean(), abs=0.002)
    assert predicted.groupby(pd.qcut(loans["LTV"], 4), observed=True).mean().is_monotonic_increasing
    straight_line = np.corrcoef(loans["LTV"], loans["lgd_time"])[0, 1]
    assert np.corrcoef(predicted, loans["lgd_time"])[0, 1] > straight_line


def test_flag_column_accepts_yes_and_no_but_not_status():
    model = build_user_supplied_model(closed="shut", ead={"amount": "5"})
    assert list(model.score(pd.DataFrame({"p": 0.1, "shut": ["Y", "N", None]}))["ead"]) == [0, 5, 5]
    with pytest.raises(DataError, match=r"'shut'.*'Paid'"):
        model.score(pd.DataFrame({"p": 0.1, "shut": ["Paid", "Paid"]}))
