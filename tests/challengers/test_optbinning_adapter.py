"""What the adapter relies on in optbinning, against optbinning's public behaviour."""

import sys

import numpy as np
import pandas as pd
import pytest
from shared_files import require_module
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import creditsql
from creditsql.importers import optbinning_adapter

optbinning = require_module("optbinning")
LOANS = pd.DataFrame({"amount": np.arange(200.0)})
DEFAULTS = (np.random.default_rng(0).random(200) < LOANS["amount"] / 200).astype(int)


@pytest.fixture
def scorecard():
    return optbinning.Scorecard(optbinning.BinningProcess(["amount"]), LogisticRegression())


def test_is_fitted_agrees_with_whether_scorecard_can_predict(scorecard):
    assert not optbinning_adapter.is_fitted(scorecard)
    with pytest.raises(NotFittedError):
        scorecard.predict_proba(LOANS)
    scorecard.fit(LOANS, DEFAULTS)
    assert optbinning_adapter.is_fitted(scorecard)
    assert scorecard.predict_proba(LOANS).shape == (200, 2)


def test_unfitted_scorecard_is_rejected(scorecard):
    with pytest.raises(creditsql.ProjectError, match="Scorecard is not a fitted model"):
        creditsql.convert(scorecard, LOANS)


def test_classes_are_identified_by_type_not_by_name(scorecard):
    assert optbinning_adapter.is_scorecard(scorecard)
    assert not optbinning_adapter.is_scorecard(type("Scorecard", (), {"binning_process_": None})())
    assert optbinning_adapter.is_binary_binning(optbinning.OptimalBinning())
    assert not optbinning_adapter.is_binary_binning(optbinning.ContinuousOptimalBinning())


def test_adapter_does_not_import_optbinning(monkeypatch):
    monkeypatch.delitem(sys.modules, "optbinning")
    assert not optbinning_adapter.is_scorecard(LogisticRegression())
    assert "optbinning" not in sys.modules
