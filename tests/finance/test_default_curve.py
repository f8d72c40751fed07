"""Fitting the default curve to censored loans."""

import numpy as np
import pandas as pd
import pytest
from shared_files import locate_shared
from statsmodels.duration.survfunc import SurvfuncRight

import creditsql
from creditsql import DataError
from creditsql.models.default_curve import build_hazard_intervals

HAZARDS = np.repeat([0.002, 0.015, 0.005], [6, 18, 24])


@pytest.fixture(scope="module")
def history():
    """Most loans are censored: they are repaid, or still open, before their month of default."""
    random = np.random.default_rng(0)
    default_month = 1 + np.searchsorted(1 - np.cumprod(1 - HAZARDS), random.random(40_000))
    censoring_month = np.minimum(random.geometric(0.03, 40_000), random.integers(1, 49, 40_000))
    is_default = default_month <= censoring_month
    loans = pd.DataFrame({"months_observed": np.minimum(default_month, censoring_month), "ever": is_default, "p": 0.05})
    return loans.assign(id=loans.index, early=is_default & (default_month <= 12))


def fit_default_curve(history, **curve):
    keywords = {"id": "id", "given": "p", "default": "early", "horizon": 12, "holdout": 0, "features": ["p"]}
    return creditsql.fit(
        history, default_curve={"months_observed": "months_observed"} | curve, **keywords
    ).spec.default_curve


def test_hazards_are_unbiased_under_censoring(history):
    curve = fit_default_curve(history, defaulted="ever")
    assert list(curve.cumulative) == [6, 24, 48]
    hazards = [interval.hazard for interval in build_hazard_intervals(curve.cumulative)]
    assert hazards == pytest.approx([0.002, 0.015, 0.005], rel=0.1)
    kaplan_meier = SurvfuncRight(history["months_observed"], history["ever"])
    observed = np.array(curve.observed)[kaplan_meier.surv_times - 1]
    np.testing.assert_allclose(observed, 1 - kaplan_meier.surv_prob, rtol=1e-3)


def test_curve_ends_at_horizon_of_default_flag(history):
    assert list(fit_default_curve(history).cumulative) == [6, 12]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("months_observed - 5", "must lie between 0 and 1,200"),
        ("CASE WHEN early THEN months_observed END", "that did not default"),
    ],
)
def test_invalid_months_observed_are_rejected(history, expression, message):
    with pytest.raises(DataError, match=message):
        fit_default_curve(history[:2000], months_observed=expression)


def test_fitted_pd_is_not_rescaled_for_term_shorter_than_horizon(history):
    loans = history[:4000].assign(term=6, age=0, risky=history["months_observed"] < 9)
    loan = {"term": "term", "months_on_book": "age"}
    model = creditsql.fit(loans, id="id", default="early", horizon=12, features=["risky"], loan=loan)
    scores = model.score(loans[:20])
    assert (scores["seasoned_pd"] == scores["pd"]).all()


def test_lending_club_ecl_at_24_months_is_within_15_percent_of_realised_loss():
    loans = pd.read_csv(locate_shared("data/lendingclub_2007_2011.csv.gz"), parse_dates=["issue_d", "last_pymnt_d"])
    is_default = loans["loan_status"].str.endswith("Charged Off")
    issue_month, last_payment_month = (
        12 * loans[name].dt.year + loans[name].dt.month for name in ("issue_d", "last_pymnt_d")
    )
    # A defaulter's last payment is often a late or partial one, so its instalments are counted instead.
    paid_instalments = np.floor((loans["total_rec_prncp"] + loans["total_rec_int"]) / loans["installment"] + 0.05)
    loans["months_observed"] = (last_payment_month - issue_month).where(~is_default, paid_instalments + 1)
    model = creditsql.fit(
        loans,
        id="id",
        default="loan_status LIKE '%Charged Off'",
        horizon="lifetime",
        features=["term", "int_rate", "annual_inc", "purpose", "inq_last_6mths", "revol_util", "fico_range_low"],
        lgd={"recovered": "recoveries"},
        ead={"amount": "funded_amnt", "at_default": "funded_amnt - total_rec_prncp", "balance": "owed"},
        loan={"interest_rate": "int_rate", "term": "term", "months_on_book": 24},
        default_curve={"months_observed": "months_observed"},
        provision={"standard": "cecl", "effective_rate": 0},
    )
    growth = 1 + loans["int_rate"] / 12
    loans["owed"] = loans["funded_amnt"] * (growth ** loans["term"] - growth**24) / (growth ** loans["term"] - 1)
    realised_loss = (
        (loans["funded_amnt"] - loans["total_rec_prncp"] - loans["recoveries"]).clip(lower=0).where(is_default, 0)
    )
    is_performing = loans["months_observed"] > 24
    assert model.score(loans[is_performing], ["ecl"])["ecl"].sum() == pytest.approx(
        realised_loss[is_performing].sum(), rel=0.15
    )
