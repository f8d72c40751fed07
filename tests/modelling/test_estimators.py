import numpy as np
import polars as pl
import pytest
from factories import generate_applicants
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from creditsql import ScorecardClassifier, WoETransformer

LOANS = generate_applicants(1500)
X, Y = LOANS.drop(columns=["id", "bad"]), LOANS.bad


@parametrize_with_checks([ScorecardClassifier(), WoETransformer()])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_grid_search_tunes_scorecard():
    search = GridSearchCV(ScorecardClassifier(), {"max_features": [1, 4]}, cv=2, scoring="roc_auc").fit(X, Y)
    assert search.best_params_ == {"max_features": 4}
    assert "<table" in search.best_estimator_.model_._repr_html_()


def test_woe_transformer_works_in_pipeline():
    assert (
        cross_val_score(make_pipeline(WoETransformer(), LogisticRegression()), X, Y, cv=2, scoring="roc_auc").min()
        > 0.72
    )


def test_transformer_returns_woe_and_zero_for_unseen_values():
    transformer = WoETransformer(bins={"home": {"groups": [["rent"]]}}).set_output(transform="pandas").fit(X, Y)
    woe = transformer.transform(X[10:13].assign(home=["rent", "boat", None]))
    rents = X.home == "rent"
    assert woe.home.tolist() == pytest.approx([np.log(rents[Y == 0].mean() / rents[Y == 1].mean()), 0, 0])
    assert woe.index.tolist() == [10, 11, 12]
    assert set(transformer.binning_table().feature) == set(X)


def test_pandas_polars_and_arrays_give_identical_pds():
    pds = [ScorecardClassifier().fit(data, Y).predict_proba(data) for data in (X, pl.from_pandas(X), X.to_numpy())]
    np.testing.assert_array_equal(pds[0], pds[1])
    np.testing.assert_array_equal(pds[0], pds[2])
