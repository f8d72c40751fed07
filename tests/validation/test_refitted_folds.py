"""Cross-validation and the walk-forward test."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from validation_portfolio import SETTINGS, generate_portfolio

import creditsql
from creditsql import ProjectError
from creditsql.config.review import ValidationSettings
from creditsql.validation import refits

PD_ONLY_SETTINGS = SETTINGS | {"lgd": None, "ead": None}


@pytest.fixture
def training_sets(monkeypatch):
    """The training loans of each fold, recorded when it is fitted."""
    recorded_sets = []
    fit_pd_model = refits.fit_pd_model

    def record_and_fit(settings, train, *arguments):
        recorded_sets.append(train.engine.fetch_arrow(f"FROM {train.relation.to_text()}").to_pandas())
        return fit_pd_model(settings, train, *arguments)

    monkeypatch.setattr(refits, "fit_pd_model", record_and_fit)
    return recorded_sets


def test_fold_metrics_match_a_fit_on_the_other_folds(training_sets, caplog):
    loans = generate_portfolio(1_000).assign(customer=lambda frame: frame["id"] // 4)
    validation = creditsql.fit(loans, **PD_ONLY_SETTINGS, borrower="customer").validate(loans)
    with caplog.at_level(logging.DEBUG):
        caplog.clear()
        actual = validation.cross_validation(2)
    assert not caplog.records
    assert actual["loans"].sum() == len(loans)
    for row, training in zip(actual.itertuples(), training_sets, strict=True):
        is_tested = ~loans["id"].isin(training["id"])
        assert not set(loans["customer"][is_tested]) & set(training["customer"])
        model = creditsql.fit(loans[~is_tested], **PD_ONLY_SETTINGS, borrower="customer", holdout=0)
        expected = roc_auc_score(loans["bad"][is_tested], model.score(loans[is_tested])["pd"])
        assert row.auc == pytest.approx(expected, abs=1e-9)


def test_cross_validation_repeats_feature_selection():
    rng = np.random.default_rng(0)
    loans = pd.DataFrame(rng.normal(size=(120, 12))).add_prefix("x").assign(bad=rng.random(120) < 0.4)
    validation = creditsql.fit(loans, default="bad", method="woe", holdout=0).validate(loans)
    assert validation.metrics()["auc"][0] > 0.7
    assert validation.cross_validation(2)["auc"].mean() < 0.6


@pytest.mark.parametrize(
    ("outcome_date", "horizon", "min_age_years"),
    [(None, 12, 0), ("resolved_on", "lifetime", 0), ("resolved_on", 12, 1)],
)
def test_walk_forward_trains_only_on_known_outcomes(training_sets, outcome_date, horizon, min_age_years):
    loans = generate_portfolio(1_000)
    loans.loc[:50, "resolved_on"] = pd.NaT
    model = creditsql.fit(loans, **PD_ONLY_SETTINGS | {"horizon": horizon}, outcome_date=outcome_date)
    actual = model.validate(loans).walk_forward(1, "year")
    assert actual["period"].tolist() == ["2021"]
    for row, training in zip(actual.itertuples(), training_sets, strict=True):
        is_old_enough = loans["originated_on"].dt.year < int(row.period) - min_age_years
        assert set(training["id"]) == set(
            loans["id"][is_old_enough & (loans[outcome_date or "originated_on"] < row.period)]
        )
        assert row.loans == (loans["originated_on"].dt.year == int(row.period)).sum()


def test_lgd_and_ead_outcomes_do_not_leak_into_folds():
    loans = generate_portfolio(1_000).drop(columns=["resolved_on", "weight", "sex"])
    validation = creditsql.fit(loans, **SETTINGS | {"features": None}).validate(loans)
    assert validation.cross_validation(2)["auc"].max() < 0.85


def test_unfittable_fold_reports_the_reason():
    loans = generate_portfolio(1_500)
    loans.loc[loans["originated_on"] < "2019", "bad"] = 0
    actual = creditsql.fit(loans, **PD_ONLY_SETTINGS).validate(loans).walk_forward(3, "year")
    assert actual["auc"].isna().tolist() == [True, False, False]
    assert "one class" in actual["note"][0]


def test_folds_repeat_reject_inference():
    loans, rejects = generate_portfolio(1_500), generate_portfolio(500, seed=1).drop(columns="bad")
    validation = creditsql.fit(loans, **PD_ONLY_SETTINGS, rejects=rejects).validate(loans, rejects=rejects)
    assert validation.samples == ["training", "holdout"]
    actual = validation.cross_validation(2)
    assert (actual["training_loans"] + actual["loans"]).tolist() == pytest.approx([2_000, 2_000])


def test_large_portfolio_is_sampled():
    loans = generate_portfolio(4_000)
    validation = creditsql.fit(loans, **PD_ONLY_SETTINGS).validate(loans)
    actual = replace(validation, options=ValidationSettings(refit_loans=1_000)).cross_validation(2)
    assert 900 < actual["loans"].sum() < 1_100 and actual["loans"].min() > 400


def test_invalid_refit_requests_are_rejected():
    loans = generate_portfolio(500)
    with pytest.raises(ProjectError, match="not fitted here"):
        creditsql.fit(loans, given="0.1", default="bad").validate(loans).cross_validation()
    validation = creditsql.fit(loans, default="bad", features=["bureau"]).validate(loans)
    with pytest.raises(ProjectError, match="needs `date`"):
        validation.walk_forward()
    with pytest.raises(ProjectError, match="2 or more"):
        validation.cross_validation(1)
