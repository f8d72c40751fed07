import numpy as np
import pytest
from project_fixtures import generate_loans

import creditsql

LOANS = generate_loans(1500)[["id", "income", "bad"]]
NOISE = np.random.default_rng(1).random(len(LOANS))


def test_flag_without_defaults_is_kept():
    loans = LOANS.assign(secured=((NOISE < 0.4) & ~LOANS.bad).astype(int))
    model = creditsql.fit(loans, default="bad", id="id", holdout=0)
    row = model.selection().set_index("feature").loc["secured"]
    assert row.kept
    assert row.auc == pytest.approx(0.5 + loans.secured[~loans.bad].mean() / 2)
    assert model.score(loans).pd[loans.secured == 1].mean() < 0.02


@pytest.mark.parametrize("method", ["scorecard", "woe"])
def test_feature_that_repeats_outcome_is_excluded_or_reported(method):
    loans = LOANS.assign(v1=NOISE + 2 * LOANS.bad)
    screened = creditsql.fit(loans, default="bad", id="id", method=method)
    assert "repeats the outcome" in screened.selection().set_index("feature").reason["v1"]
    listed = creditsql.fit(loans, default="bad", id="id", method=method, features=["income", "v1"])
    assert any("v1 predicts suspiciously well" in diagnostic.message for diagnostic in listed.spec.development.notices)
