"""A synthetic portfolio with defaults, exposures at default and recoveries, for the validation and report tests."""

import numpy as np
import pandas as pd

SETTINGS = {
    "default": "bad",
    "horizon": 12,
    "id": "id",
    "date": "originated_on",
    "segments": ["purpose"],
    "features": ["bureau", "income", "purpose"],
    "lgd": {"recovered": "recovered"},
    "ead": {"amount": "amount", "at_default": "exposure"},
}


def generate_portfolio(loan_count=6_000, seed=0, first_year=2018):
    """Return loans originated over four years from `first_year`. About 5% of the defaults are open workouts."""
    rng = np.random.default_rng(seed)
    bureau, income = rng.normal(size=(2, loan_count))
    purpose = rng.choice(["car", "home", "trip"], loan_count)
    is_bad = rng.random(loan_count) < 1 / (1 + np.exp(1.6 + bureau + 0.5 * income - 0.6 * (purpose == "trip")))
    amount = rng.integers(10, 200, loan_count) * 100.0
    exposure = amount * np.clip(rng.normal(0.7 - 0.1 * bureau, 0.15), 0.05, 1.2)
    has_recovery = rng.random(loan_count) < 1 / (1 + np.exp(-1.5 * income - 0.5))
    recovery_rate = np.where(has_recovery, np.clip(rng.normal(0.4 + 0.15 * bureau, 0.15), 0.01, 1.1), 0)
    originated_on = pd.Timestamp(first_year, 1, 1) + pd.to_timedelta(rng.integers(0, 4 * 365, loan_count), "D")
    return pd.DataFrame(
        {
            "id": np.arange(loan_count) + seed * 1_000_000,
            "originated_on": originated_on,
            "resolved_on": originated_on + pd.to_timedelta(rng.integers(30, 400, loan_count), "D"),
            "bureau": bureau.round(3),
            "income": income.round(3),
            "purpose": purpose,
            "sex": np.where(bureau + rng.normal(size=loan_count) > 0, "f", "m"),
            "weight": rng.integers(0, 8, loan_count) / 2,
            "amount": amount,
            "rate": (0.14 - 0.02 * bureau).clip(0).round(3),
            "term": rng.choice([6, 36, 60], loan_count),
            "bad": is_bad.astype(int),
            "exposure": np.where(is_bad, exposure, np.nan),
            "recovered": np.where(is_bad & (rng.random(loan_count) > 0.05), exposure * recovery_rate, np.nan),
        }
    )
