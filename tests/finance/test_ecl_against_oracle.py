"""The closed-form PDs and ECLs of the compiled SQL equal those of a loop over the months."""

from functools import partial
from itertools import product
from typing import NamedTuple

import finance_oracle as oracle
import numpy as np
import pandas as pd
import pytest
from finance_oracle import CURVE, LOAN, SCENARIOS, build_user_supplied_model, generate_random_loans, score_on_engine
from hypothesis import example, given, settings
from hypothesis import strategies as st

RELATIVE_TOLERANCE = 1e-9


class Configuration(NamedTuple):
    curve: dict[int, float] | None
    horizon: int | str
    is_behavioural: bool
    provision_overrides: dict

    @property
    def provision(self):
        return {"days_past_due": "late", "correlation": 0.12} | self.provision_overrides

    def compute_hazards(self, loan):
        return oracle.compute_hazards(loan, self.curve, self.horizon, self.is_behavioural)


CONFIGURATIONS = {
    "constant hazard": Configuration(None, 12, False, {}),
    "monthly PD": Configuration(None, 1, False, {"standard": "cecl", "effective_rate": 0}),
    "lifetime PD on a curve": Configuration(CURVE, "lifetime", False, {"recovery_cost": 0.1, "recovery_months": 18}),
    "behavioural": Configuration(CURVE, 24, True, {"effective_rate": 0.07, "through_the_cycle": True}),
    "remaining life": Configuration(None, "lifetime", True, {"effective_rate": 0}),
    "reverting": Configuration(CURVE, 12, False, {"forecast_months": 20, "effective_rate": 0}),
}


def compute_expected_results(loans, configuration):
    rows = []
    for loan in loans.itertuples():
        hazards = configuration.compute_hazards(loan)
        remaining_months = oracle.count_remaining_months(loan)
        horizon_months = remaining_months
        if configuration.horizon != "lifetime":
            horizon_months = min(configuration.horizon, remaining_months)
        row = oracle.compute_provision(loan, hazards, configuration.provision, SCENARIOS)
        is_impaired = row["stage"] == 3
        row["pd_12m"] = 1 if is_impaired else oracle.compute_cumulative_pd(hazards[:12])
        row["pd_lifetime"] = 1 if is_impaired else oracle.compute_cumulative_pd(hazards[:remaining_months])
        row["seasoned_pd"] = oracle.compute_cumulative_pd(hazards[:horizon_months])
        row["el"] = row["seasoned_pd"] * loan.severity * loan.owed
        rows.append(row)
    return pd.DataFrame(rows, index=loans.index)


def score_with_model(model, loans, columns):
    return model.score(loans, columns)


def compute_actual_and_expected(loans, configuration, score_loans=score_with_model):
    model = build_user_supplied_model(
        horizon=configuration.horizon,
        loan=LOAN,
        default_curve={"cumulative": configuration.curve, "behavioural": configuration.is_behavioural},
        provision=configuration.provision,
        scenarios=SCENARIOS,
    )
    expected = compute_expected_results(loans, configuration)
    return score_loans(model, loans, list(expected)), expected


def assert_results_equal(actual, expected):
    for column in expected:
        np.testing.assert_allclose(actual[column], expected[column], rtol=RELATIVE_TOLERANCE, atol=0, err_msg=column)


def assert_matches_oracle(loans, configuration, score_loans=score_with_model):
    assert_results_equal(*compute_actual_and_expected(loans, configuration, score_loans))


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_closed_forms_match_oracle(name):
    assert_matches_oracle(generate_random_loans(250, seed=len(name)), CONFIGURATIONS[name])


def test_every_engine_matches_oracle(engine):
    configuration = Configuration({6: 0.01, 30: 0.09}, "lifetime", False, {"effective_rate": 0.03})
    assert_matches_oracle(generate_random_loans(200), configuration, partial(score_on_engine, engine))


def test_hazard_equal_to_interest_rate_matches_oracle():
    loans = generate_random_loans(20).assign(rate=0.12, p=1 - 1.01**-12, repayment_type="amortising")
    assert_matches_oracle(loans, Configuration(None, 12, False, {"effective_rate": 0}))


@pytest.mark.parametrize("curve", [None, CURVE])
def test_extreme_pd_matches_oracle(engine, curve):
    """The PD is 1 or next to it, or its short term makes the 12-month hazard exceed 100."""
    cases = product([1.0, 1 - 2**-53, 0.9999, 0.75], [1, 2, 360], [0, 10])
    loans = pd.DataFrame(cases, columns=["p", "term", "age"])
    loans = loans.assign(severity=0.5, owed=1000.0, rate=0.12, repayment_type="amortising", late=0)
    assert_matches_oracle(loans, Configuration(curve, "lifetime", False, {}), partial(score_on_engine, engine))


@pytest.mark.parametrize("correlation", [0.12, 0.9])
def test_scenario_scales_hazard_above_100(correlation):
    """The first month has a small share of the year's hazard, so its ECL depends on every digit of the scale."""
    loans = pd.DataFrame({"p": np.linspace(0.01, 0.99, 50), "term": 1, "age": 0, "repayment_type": "bullet"})
    loans = loans.assign(severity=0.5, owed=1000.0, rate=0.12, late=0)
    assert_matches_oracle(loans, Configuration({1: 1e-4, 12: 0.1}, "lifetime", False, {"correlation": correlation}))


@pytest.fixture(scope="module")
def cecl_model():
    return build_user_supplied_model(loan=LOAN, provision={"standard": "cecl"})


@settings(max_examples=15)
@example(p=0.0, rate=0.0, term=36, age=0, repayment_type="amortising")
@example(p=1 - 1e-14, rate=0.0, term=36, age=0, repayment_type="amortising")
@given(
    p=st.floats(0, 1),
    rate=st.just(0.0) | st.floats(1e-5, 1),
    term=st.integers(1, 480),
    age=st.integers(0, 480),
    repayment_type=st.sampled_from(["amortising", "bullet", "revolving"]),
)
def test_ecl_matches_oracle_and_is_bounded_by_lgd(cecl_model, **values):
    loans = pd.DataFrame([values | {"severity": 0.5, "owed": 1000.0, "late": 0}])
    (loan,) = loans.itertuples()
    scores = cecl_model.score(loans, ["ecl_12m", "ecl"]).iloc[0]
    hazards = oracle.compute_hazards(loan)
    expected = oracle.compute_expected_loss(loan, hazards, 0.5, loan.rate / 12)
    assert scores["ecl"] == pytest.approx(expected, rel=RELATIVE_TOLERANCE, abs=1e-20)
    assert 0 <= scores["ecl_12m"] <= scores["ecl"] * (1 + 1e-12) <= 500 * (1 + 1e-9)


@pytest.mark.parametrize("repayment", ["amortising", "bullet", "revolving"])
def test_constant_repayment_equals_repayment_column(repayment):
    loans = generate_random_loans(50).assign(repayment_type=repayment.upper())
    from_constant = build_user_supplied_model(loan=LOAN | {"repayment": repayment}, provision={}).score(loans)
    from_column = build_user_supplied_model(loan=LOAN, provision={}).score(loans)
    np.testing.assert_allclose(from_constant["ecl"], from_column["ecl"], rtol=1e-13)


@pytest.mark.parametrize("months", [1, 5, 13, 30])
def test_annual_payments_do_not_round_remaining_term_to_years(months):
    loans = pd.DataFrame({"p": [0.1], "severity": 1.0, "owed": 1.0})
    loan = {"remaining_term": months, "repayment": "bullet", "payment_months": 12}
    scores = build_user_supplied_model(loan=loan, provision={"effective_rate": 0}).score(loans).iloc[0]
    assert scores["ecl_lifetime"] == pytest.approx(1 - 0.9 ** (months / 12))
    assert scores["ecl_12m"] == pytest.approx(1 - 0.9 ** (min(months, 12) / 12))
