import numpy as np
import pandas as pd
import pytest
from factories import expand_counts, generate_applicants
from scipy.special import logit
from shared_files import locate_shared
from sklearn.metrics import log_loss, roc_auc_score

import creditsql

LOANS = generate_applicants()
CHARGED_OFF = "loan_status LIKE '%Charged Off'"
ODDS_SCALE = {"base_score": 600, "base_odds": 50, "pdo": 20}


def fit_applicants(loans=LOANS, **settings):
    return creditsql.fit(loans, **{"default": "bad", "id": "id", "holdout": 0} | settings)


@pytest.fixture(scope="module")
def lending_club():
    return pd.read_csv(locate_shared("data/lendingclub_2007_2011.csv.gz"), parse_dates=["issue_d", "earliest_cr_line"])


def test_lending_club_scorecard_predicts_2011_out_of_time(lending_club):
    model = creditsql.fit(
        lending_club,
        id="id",
        date="issue_d",
        train_where="issue_d < '2011-01-01'",
        default=CHARGED_OFF,
        lgd={"recovered": "recoveries"},
        ead={"amount": "funded_amnt", "at_default": "funded_amnt - total_rec_prncp"},
    )
    later = lending_club.query("issue_d >= '2011-01-01'")
    scores, feature_names = model.score(later), set(model.scorecard().feature)
    assert roc_auc_score(later.loan_status.str.endswith("Charged Off"), scores.pd) >= 0.70
    assert scores.el.sum() == pytest.approx(25.73e6, rel=0.05)
    assert len(feature_names & {"loan_amnt", "funded_amnt", "installment"}) == 1
    assert model.spec.scorecard.score_range == (300, 850)


@pytest.mark.parametrize("method", ["scorecard", "woe"])
@pytest.mark.parametrize("rebalance", ["weights", "undersample", "smote"])
def test_rebalancing_does_not_bias_pd(lending_club, method, rebalance):
    features = ["term", "int_rate", "annual_inc", "purpose"]
    model = creditsql.fit(
        lending_club, default=CHARGED_OFF, id="id", features=features, method=method, rebalance=rebalance
    )
    assert model.score(lending_club, ["pd"]).pd.mean() == pytest.approx(0.1512, rel=0.03)
    assert model.holdout_auc > 0.67
    if method == "woe":
        assert model.spec.scorecard.intercept == pytest.approx(logit(0.1512), abs=0.1)


def test_published_german_scorecard_is_reproduced():
    published = pd.read_csv(locate_shared("reference/scorecard_points_german_credit.csv"))
    model = creditsql.fit(
        locate_shared("data/folds/german.parquet"),
        default="bad",
        features=["checking", "duration"],
        method="woe",
        holdout=0,
        scale=ODDS_SCALE,
        bins={"checking": {"groups": [["A11"], ["A12"], ["A13"], ["A14"]]}, "duration": {"cuts": [8, 16, 36, 45]}},
    )
    scorecard = model.scorecard().query("loans > 0")
    assert scorecard.points.tolist() == published.published_points.tolist()
    assert scorecard.woe.round(4).tolist() == published.published_woe.tolist()
    assert model.coefficients().coefficient.tolist() == pytest.approx([-0.847, -0.9913, -0.9774], abs=5e-4)


@pytest.mark.parametrize("scale", [{}, ODDS_SCALE], ids=["range", "odds"])
@pytest.mark.parametrize("calibration", [None, "platt", "curve"])
def test_calibration_matches_long_run_rate_and_preserves_ranking(calibration, scale):
    scores = fit_applicants(calibration=calibration, long_run_rate=0.05, scale=scale).score(LOANS)
    assert scores.pd.mean() == pytest.approx(0.05, rel=0.01)
    assert (scores.groupby("score").pd.mean().diff().dropna() < 0).all()


def test_curve_calibration_corrects_nonlinear_bias():
    rng = np.random.default_rng(0)
    loans = generate_applicants(12_000)
    loans["bad"] = (rng.random(len(loans)) < np.where(loans.strong + loans.weak > 0.5, 0.6, 0.05)).astype(int)
    platt_loss, curve_loss = (
        log_loss(loans.bad, fit_applicants(loans, calibration=variant).score(loans).pd)
        for variant in ("platt", "curve")
    )
    assert curve_loss < platt_loss - 0.01


def test_odds_scale_determines_pd_of_score():
    scores = fit_applicants(scale=ODDS_SCALE).score(LOANS)
    np.testing.assert_allclose((1 - scores.pd) / scores.pd, 50 * 2 ** ((scores.score - 600) / 20))
    assert scores.pd.mean() == pytest.approx(LOANS.bad.mean(), rel=0.01)


@pytest.mark.parametrize("settings", [{}, {"method": "woe"}, {"calibration": "curve"}, {"scale": ODDS_SCALE}], ids=str)
def test_pd_is_bounded_for_separable_loans(settings):
    path = locate_shared("data/forage_loans.csv")
    model = creditsql.fit(path, default="default", **settings)
    assert model.score(path).pd.between(1e-6, 1 - 1e-6).all()
    assert model.holdout_auc > 0.995
    assert any(diagnostic.code == "suspicious_auc" for diagnostic in model.spec.development.notices)


@pytest.mark.parametrize("method", ["scorecard", "woe"])
def test_feature_equal_to_outcome_gives_bounded_pds(method):
    loans = expand_counts((0, 300, 0), (1, 100, 100))
    pds = creditsql.fit(loans, default="bad", features=["x"], method=method, bins={"x": {"cuts": [1]}}).score(loans).pd
    assert 1e-6 <= pds.min() < 0.02 and 0.95 < pds.max() <= 1 - 1e-6


@pytest.mark.parametrize("method", ["scorecard", "woe"])
@pytest.mark.parametrize("variant", ["fuzzy", "parcelling"])
def test_reject_inference_increases_pd_of_rejects(method, variant):
    declined = LOANS.strong + 0.5 * LOANS.noise > 0.8
    accepts, rejects = LOANS[~declined], LOANS[declined].drop(columns="bad")
    before = fit_applicants(accepts, method=method)
    after = fit_applicants(
        accepts, method=method, rejects=rejects, reject_inference={"method": variant, "odds_multiplier": 3}
    )
    assert after.score(rejects).pd.mean() > 1.25 * before.score(rejects).pd.mean()
    assert after.spec.development.training.loans == pytest.approx(len(LOANS))


def test_fitted_ratings_have_increasing_default_rates():
    rates = LOANS.bad.groupby(fit_applicants(ratings=6).score(LOANS).rating).mean()
    assert rates.index.tolist() == [1, 2, 3, 4, 5, 6]
    assert rates.is_monotonic_increasing


def test_master_scale_replaces_fitted_ratings():
    scores = fit_applicants(master_scale={"A": 0.05, "B": 0.2, "C": 1}).score(LOANS)
    assert (scores.rating == 1 + (scores.pd >= 0.05) + (scores.pd >= 0.2)).all()


def test_reasons_use_cutoff_reference_and_custom_wording():
    model = fit_applicants(cutoff=650, reasons={"reference": "cutoff", "wording": {"strong": "Too much debt"}})
    assert 650 <= sum(feature.reference for feature in model.spec.scorecard.features) < 675
    assert model.score(LOANS.nlargest(1, "strong")).reason_1.item() == "Too much debt"
