"""Small tables of loans for the fitting tests."""

import numpy as np
import pandas as pd
from scipy.special import expit


def expand_counts(*rows):
    """Expand rows of (value, loan count, default count) to loans with the columns `x` and `bad`."""
    loans = []
    for value, loan_count, default_count in rows:
        loans += [{"x": value, "bad": int(index < default_count)} for index in range(loan_count)]
    return pd.DataFrame(loans)


def generate_applicants(count=4000, seed=0):
    """Generate loans whose default depends on `strong`, `middling`, `weak` and `home`, but not on `noise`."""
    rng = np.random.default_rng(seed)
    loans = pd.DataFrame({name: rng.normal(size=count).round(3) for name in ("strong", "middling", "weak", "noise")})
    loans["home"] = rng.choice(["rent", "own", "mortgage"], count)
    log_odds = -1.7 + 1.0 * loans.strong - 0.6 * loans.middling + 0.3 * loans.weak + 0.5 * (loans.home == "rent")
    return loans.assign(bad=(rng.random(count) < expit(log_odds)).astype(int), id=np.arange(count))


def list_kept_features(model):
    return set(model.selection().query("kept").feature)


def get_selection_reason(model, name):
    return model.selection().set_index("feature").reason[name]


def get_ordinary_bins(model, name="x"):
    scorecard = model.scorecard()
    return scorecard[(scorecard.feature == name) & ~scorecard.bin.str.match("Missing|Unseen|Special")]
