"""A converted optbinning scorecard against optbinning itself."""

import numpy as np
import pandas as pd
import pytest
from shared_files import locate_shared, require_module
from sklearn.linear_model import LogisticRegression

import creditsql

optbinning = require_module("optbinning")
ODDS_SCALING = {"scaling_method": "pdo_odds", "scaling_method_params": {"pdo": 20, "odds": 50, "scorecard_points": 600}}
RANGE_SCALING = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}
FEATURES = ["int_rate", "purpose", "revol_util", "inq_last_6mths"]


@pytest.fixture(scope="module")
def loans():
    return pd.read_parquet(locate_shared("data/folds/lendingclub.parquet"))


def fit_scorecard(loans, names, scaling, binning=None, **metrics):
    process = optbinning.BinningProcess(names, **(binning or {}))
    return optbinning.Scorecard(process, LogisticRegression(), **scaling).fit(loans[names], loans["bad"], **metrics)


def test_every_lending_club_loan_keeps_its_bins_its_points_and_its_pd(loans):
    names = [name for name in loans if name not in ("loan_id", "bad", "fold")]
    scorecard = fit_scorecard(loans, names, ODDS_SCALING, metric_missing="empirical", metric_special="empirical")
    model = creditsql.convert(scorecard, loans, default="bad", id="loan_id")
    scores = model.score(loans)
    np.testing.assert_allclose(scores["pd"], scorecard.predict_proba(loans)[:, 1], rtol=0, atol=1e-9)
    np.testing.assert_allclose(scores["score"], scorecard.score(loans), rtol=0, atol=1e-9)
    expected, actual = scorecard.table(style="detailed"), model.scorecard()
    expected, actual = expected[expected["Count"] > 0], actual[actual["loans"] > 0]
    assert actual[["feature", "points", "loans", "defaults"]].to_numpy().tolist() == (
        expected[["Variable", "Points", "Count", "Event"]].to_numpy().tolist()
    )
    bins = scorecard.binning_process_.transform(loans[names], metric="indices", metric_missing="empirical")
    table = scorecard.table()
    points = pd.DataFrame(
        {name: table.loc[table["Variable"] == name, "Points"].to_numpy()[bins[name]] for name in names}
    )
    assert (scores["reason_1"] == (points.mean() - points).idxmax(axis=1)).all()


@pytest.mark.parametrize("scaling", [RANGE_SCALING | {"intercept_based": True}, {}], ids=str)
def test_special_missing_unseen_and_boundary_values_match_original(loans, scaling, tmp_path):
    training = loans.sample(4000, random_state=0)
    special = {"inq_last_6mths": {"special_codes": {"none": 0, "many": [7, 8]}}, "purpose": {"cat_cutoff": 0.02}}
    scorecard = fit_scorecard(training, FEATURES, scaling, {"binning_fit_params": special}, metric_special="empirical")
    creditsql.convert(scorecard, training).save(tmp_path / "model.json")
    cuts = scorecard.binning_process_.get_binned_variable("int_rate").splits
    edges = np.r_[cuts, np.nextafter(cuts, -np.inf), np.nan]
    edge_cases = [loans.head(len(edges)).assign(int_rate=edges), loans.head(3).assign(purpose=["boat", "CAR", None])]
    test_loans = pd.concat([loans.tail(3000), *edge_cases], ignore_index=True)
    scores = creditsql.load(tmp_path / "model.json").score(test_loans)
    np.testing.assert_allclose(scores["pd"], scorecard.predict_proba(test_loans)[:, 1], rtol=0, atol=1e-9)
    assert scores["score"].corr(scores["pd"]) < -0.8


def test_rounded_points_are_rejected_unless_within_tolerance(loans):
    training = loans.sample(4000, random_state=0)
    scorecard = fit_scorecard(training, FEATURES, ODDS_SCALING | {"rounding": True})
    with pytest.raises(creditsql.DataError, match="rounding=False"):
        creditsql.convert(scorecard, training)
    scores = creditsql.convert(scorecard, training, tolerance=0.02).score(training)
    assert scores["score"].tolist() == scorecard.score(training).tolist()
