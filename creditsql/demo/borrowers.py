"""Generates applications for unsecured term loans, each with its true risk.

Two latent variables, wealth and prudence, drive both the features and the outcomes, so the features are correlated.
The order of the random draws determines the data: the manual's figures depend on it.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
MonthArray = NDArray[np.int64]

# Each category's share of loans, and its effect on the log-odds of default.
_PURPOSES = {
    "debt consolidation": (0.40, 0.05),
    "credit card": (0.18, -0.2),
    "home improvement": (0.12, -0.1),
    "car": (0.10, -0.35),
    "medical": (0.06, 0.25),
    "small business": (0.05, 0.7),
    "education": (0.04, 0.15),
    "wedding": (0.03, -0.15),
    "holiday": (0.02, 0.3),
}
_REGIONS = {
    "Capital": (0.24, -0.1),
    "North": (0.18, 0.2),
    "South": (0.18, -0.05),
    "East": (0.14, 0.0),
    "West": (0.14, -0.2),
    "Midlands": (0.09, 0.1),
    "Islands": (0.03, 0.35),
}
_CHANNELS = {"online": (0.45, 0.05), "branch": (0.3, -0.25), "broker": (0.17, 0.35), "phone": (0.08, 0.0)}
_HOME_OWNERSHIP_EFFECTS = {"rent": 0.2, "mortgage": -0.1, "own": -0.25}


@dataclass(frozen=True)
class Borrowers:
    """A batch of loans. Each array has one element for each loan."""

    features: dict[str, pa.Array]  # observed at application
    amount: FloatArray
    term: MonthArray
    rate: FloatArray
    hazard: FloatArray  # the monthly probability of default
    recovery_capacity: FloatArray  # the assets and income to recover from, in standard deviations

    def compute_balance(self, payment_count: MonthArray) -> FloatArray:
        """Return the balance after `payment_count` level monthly payments.

        This formula is deliberately independent of the model's amortisation schedule, which this data tests.
        """
        growth = 1 + self.rate / 12
        repaid_share: FloatArray = (growth ** np.clip(payment_count, 0, self.term) - 1) / (growth**self.term - 1)
        return np.round(self.amount * (1 - repaid_share), 2)

    def update_features(self, deterioration: FloatArray) -> dict[str, pa.Array]:
        """Return the features after a credit bureau update. `deterioration` is in standard deviations."""
        score = self.features["bureau_score"].to_numpy(zero_copy_only=False)
        utilisation = self.features["utilisation"].to_numpy(zero_copy_only=False)
        score = np.clip(np.round(score - 35 * deterioration), 450, 850)
        utilisation = np.round(np.clip(utilisation + 0.12 * deterioration, 0, 1.2), 3)
        return self.features | {
            "bureau_score": pa.array(score, pa.int32(), from_pandas=True),
            "utilisation": pa.array(utilisation, from_pandas=True),
        }


def draw_borrowers(rng: np.random.Generator, stress: FloatArray, base_log_odds: float = -3.5) -> Borrowers:
    """Draw one borrower for each element of `stress`.

    Args:
        rng: The source of all random draws.
        stress: The economic stress at application: 0 in normal times. Higher values make applicants more indebted.
        base_log_odds: The intercept of the log-odds of default within 12 months.
    """
    size = len(stress)

    def draw_noise(scale: float = 1.0) -> FloatArray:
        return rng.normal(0, scale, size)

    def draw_bernoulli(probability: float | FloatArray) -> NDArray[np.bool_]:
        return rng.random(size) < probability

    def draw_category(categories: dict[str, tuple[float, float]]) -> tuple[pa.Array, FloatArray]:
        shares, effects = np.array(list(categories.values())).T
        indices = rng.choice(len(categories), size, p=shares)
        return pa.array(list(categories)).take(indices), effects[indices]

    wealth = draw_noise()
    prudence = 0.3 * wealth + draw_noise(0.95)
    income = np.round(np.exp(10.9 + 0.45 * wealth + draw_noise(0.2)), -2)
    amount = np.clip(np.round(np.exp(9.2 + 0.3 * wealth + draw_noise(0.55)) / 50) * 50, 1000, 50_000)
    term = np.array([24, 36, 48, 60])[np.digitize(np.log(amount) + draw_noise(0.6), [8.3, 9.4, 9.9])]
    bureau_score = np.clip(np.round(690 + 38 * prudence + draw_noise(32)), 450, 850)
    utilisation = np.round(np.clip(0.45 - 0.13 * prudence + 0.1 * stress + draw_noise(0.22), 0, 1.2), 3)
    debt_to_income = np.round(np.exp(-1.7 - 0.15 * wealth - 0.1 * prudence + 0.15 * stress + draw_noise(0.4)), 3)
    employment = np.minimum(np.floor(rng.exponential(6 * np.exp(0.25 * wealth))), 40)
    credit_history = np.round(np.exp(4.8 + 0.15 * wealth + 0.02 * employment + draw_noise(0.45)))
    inquiries = rng.poisson(np.exp(-0.1 - 0.35 * prudence + 0.2 * stress))
    accounts = rng.poisson(np.exp(2 + 0.2 * wealth + draw_noise(0.25)))
    since_delinquency = np.minimum(np.ceil(rng.exponential(30, size)), 120)
    never_late = draw_bernoulli(1 / (1 + np.exp(-0.5 - 0.7 * prudence)))
    no_employer = draw_bernoulli(0.06)
    thin_file = draw_bernoulli(np.where(credit_history < 60, 0.2, 0.01))
    home_index = np.digitize(wealth + draw_noise(0.9), [-0.2, 1.5])
    purpose, purpose_effect = draw_category(_PURPOSES)
    region, region_effect = draw_category(_REGIONS)
    channel, channel_effect = draw_category(_CHANNELS)
    latent_risk = draw_noise()  # known to the underwriter, and observable only through the interest rate
    price = 0.11 - 0.0003 * (bureau_score - 690) + 0.0004 * (term - 36) + 0.012 * latent_risk + draw_noise(0.012)
    rate = np.round(np.clip(price, 0.035, 0.3), 4)

    log_odds = (
        base_log_odds
        - 0.009 * (bureau_score - 690)
        + 1.6 * np.maximum(utilisation - 0.4, 0)
        + 1.8 * (debt_to_income - 0.2)
        + 0.35 * np.log(amount / 10_000)
        - 0.55 * np.log(income / 55_000)
        + 0.01 * (term - 42)
        + np.where(no_employer, 0.4, -0.05 * np.minimum(employment, 10))
        - 0.3 * np.log(credit_history / 130)
        + 0.15 * np.minimum(inquiries, 6)
        + 0.008 * np.minimum((accounts - 9) ** 2, 80)
        + np.where(never_late, -0.15, 0.7 * np.exp(-since_delinquency / 24))
        + 0.4 * thin_file
        + np.array(list(_HOME_OWNERSHIP_EFFECTS.values()))[home_index]
        + purpose_effect
        + region_effect
        + channel_effect
        + 0.3 * latent_risk
    )
    features = {
        "amount": pa.array(amount),
        "term_months": pa.array(term, pa.int32()),
        "interest_rate": pa.array(rate),
        "annual_income": pa.array(income, mask=draw_bernoulli(0.03)),
        "debt_to_income": pa.array(debt_to_income, mask=draw_bernoulli(0.01)),
        "bureau_score": pa.array(bureau_score.astype(np.int32), mask=thin_file),
        "utilisation": pa.array(utilisation, mask=draw_bernoulli(0.02)),
        "employment_years": pa.array(employment.astype(np.int32), mask=no_employer),
        "credit_history_months": pa.array(credit_history.astype(np.int32)),
        "inquiries": pa.array(inquiries, pa.int32()),
        "open_accounts": pa.array(accounts, pa.int32()),
        "months_since_delinquency": pa.array(since_delinquency.astype(np.int32), mask=never_late),
        "purpose": purpose,
        "home_ownership": pa.array(list(_HOME_OWNERSHIP_EFFECTS)).take(pa.array(home_index, mask=draw_bernoulli(0.01))),
        "region": region,
        "channel": channel,
    }
    hazard = 1 - (1 + np.exp(log_odds)) ** (-1 / 12)
    recovery_capacity = 0.8 * (home_index - 0.7) + 0.9 * np.log(income / 55_000) - 1.5 * (utilisation - 0.45)
    return Borrowers(features, amount, term, rate.astype(float), hazard, recovery_capacity)
