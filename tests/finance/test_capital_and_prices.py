"""Basel IRB risk weights, and risk-based prices."""

import finance_oracle as oracle
import numpy as np
import pandas as pd
import pytest
from finance_oracle import CURVE, LOAN, build_user_supplied_model, generate_random_loans, score_on_engine

from creditsql.backends.registry import open_engine

PRICING = {"funding_rate": 0.03, "operating_cost": 0.02, "origination_cost": 40, "return_on_capital": 0.15}
PRICE_COLUMNS = ["break_even_rate", "target_rate", "rate_gap", "upfront_fee"]


def compute_risk_weights(loans, model_settings=None, **capital):
    model = build_user_supplied_model(capital={"asset_class": "class"} | capital, **model_settings or {})
    return model.score(pd.DataFrame(loans), ["risk_weight"])["risk_weight"].to_numpy()


def test_floors_apply_to_pd_and_lgd():
    classes = ["residential_mortgage", "qrre", "qrre", "other_retail", "corporate"]
    below_floors = {"class": classes, "p": 0.0, "severity": 0.01, "pays_in_full": [False, False, True, False, False]}
    at_floors = {
        "class": classes,
        "p": [0.0005, 0.001, 0.0005, 0.0005, 0.0005],
        "severity": [0.05, 0.5, 0.5, 0.3, 0.25],
    }
    np.testing.assert_array_equal(
        compute_risk_weights(below_floors, transactor="pays_in_full"), compute_risk_weights(at_floors, floors=False)
    )
    assert list(compute_risk_weights(below_floors, floors=False)) == [0] * 5
    assert compute_risk_weights(below_floors, lgd_floor=0.1)[3] == pytest.approx(
        compute_risk_weights(below_floors)[3] / 3
    )


def test_sales_and_maturity_are_clamped():
    firms = {
        "class": "corporate",
        "p": 0.01,
        "severity": 0.4,
        "sales": [1, 5, 50, 900, None],
        "years": [0.2, 1, 5, 9, 2],
    }
    risk_weights = compute_risk_weights(firms, sales="sales", maturity="years")
    assert risk_weights[0] == risk_weights[1] < risk_weights[2] == risk_weights[3]
    assert np.isnan(risk_weights[4])


def test_pd_is_converted_to_twelve_months():
    yearly = {"class": ["qrre"], "p": 0.05, "severity": 0.6}
    monthly, lifetime = yearly | {"p": 1 - 0.95 ** (1 / 12)}, yearly | {"p": 1 - 0.95**3}
    assert compute_risk_weights(monthly, {"horizon": 1}) == pytest.approx(compute_risk_weights(yearly))
    assert compute_risk_weights(lifetime, {"horizon": "lifetime", "loan": {"term": 36}}) == pytest.approx(
        compute_risk_weights(yearly)
    )


def test_downturn_lgd_changes_rwa_basis_and_weights_defaulted_loans():
    loans = pd.DataFrame({"p": 0.02, "severity": 0.4, "owed": 100, "bad": [False, True]})

    def score_loans(downturn_lgd):
        capital = {"asset_class": "other_retail", "downturn_lgd": downturn_lgd}
        return build_user_supplied_model(in_default="bad", capital=capital).score(loans)

    average, downturn = score_loans(None), score_loans("lgd * 1.25")
    assert (average["rwa_basis"][0], downturn["rwa_basis"][0]) == ("indicative", "downturn LGD")
    assert average["risk_weight"][1] == 0
    assert list(downturn["risk_weight"]) == pytest.approx([1.25 * average["risk_weight"][0], 12.5 * 0.1])


def assert_prices_match_oracle(scores, loans, curve, capital_shares):
    """At each rate, the net present value of a loan must equal its origination cost."""
    funding_rate, origination_cost = PRICING["funding_rate"], PRICING["origination_cost"]
    cost_rate = funding_rate + PRICING["operating_cost"]
    for loan, price, capital_share in zip(loans.itertuples(), scores.itertuples(), capital_shares, strict=True):
        hazards = oracle.compute_hazards(loan, curve)
        if hazards[0] == np.inf:  # the loan makes no payment, so no rate covers its costs
            assert np.isnan([price.break_even_rate, price.target_rate, price.rate_gap, price.upfront_fee]).all()
            continue
        assert price.rate_gap == pytest.approx(price.target_rate - loan.rate)
        cost_rate_with_capital = cost_rate + capital_share * (PRICING["return_on_capital"] - funding_rate)
        tolerance = 1e-9 * loan.owed
        for rate, annual_cost_rate in ((price.break_even_rate, cost_rate), (price.target_rate, cost_rate_with_capital)):
            value = oracle.compute_net_present_value(loan, hazards, rate, funding_rate, annual_cost_rate)
            assert value == pytest.approx(origination_cost, abs=tolerance)
        value = oracle.compute_net_present_value(loan, hazards, loan.rate, funding_rate, cost_rate_with_capital)
        assert price.upfront_fee == pytest.approx(max(origination_cost - value, 0), abs=tolerance)


def test_net_present_value_at_price_equals_origination_cost():
    loans = generate_random_loans(200)
    model = build_user_supplied_model(
        loan=LOAN, default_curve={"cumulative": CURVE}, capital={"asset_class": "qrre"}, pricing=PRICING
    )
    scores = model.score(loans, [*PRICE_COLUMNS, "risk_weight"])
    assert_prices_match_oracle(scores, loans, CURVE, 0.08 * scores["risk_weight"])


def test_prices_match_oracle_on_postgres(postgres_url, tmp_path):
    loans = generate_random_loans(50)
    model = build_user_supplied_model(loan=LOAN, pricing=PRICING | {"capital_share": 0.1})
    with open_engine(postgres_url, tmp_path) as engine:
        assert_prices_match_oracle(score_on_engine(engine, model, loans, PRICE_COLUMNS), loans, None, [0.1] * 50)


def test_pd_of_one_has_no_finite_break_even_rate():
    """The loan defaults before its first payment, so no interest rate covers its costs."""
    model = build_user_supplied_model(loan={"term": 36}, pricing=PRICING | {"capital_share": 0.1})
    scores = model.score({"p": 1.0, "severity": 0.5, "owed": 1000}).iloc[0]
    assert not np.isfinite(scores["break_even_rate"])


def test_one_year_loan_matches_textbook_price():
    loan = {"term": 12, "repayment": "bullet", "payment_months": 12}
    pricing = {"funding_rate": 0.03, "operating_cost": 0.01, "return_on_capital": 0.13, "capital_share": 0.1}
    model = build_user_supplied_model(loan=loan, pricing=pricing)
    scores = model.score({"p": 0.02, "severity": 0.5, "owed": 1000}).iloc[0]
    assert scores["break_even_rate"] == pytest.approx((0.03 + 0.01 + 0.02 * 0.5) / 0.98)
    assert scores["target_rate"] == pytest.approx((0.03 + 0.01 + 0.02 * 0.5 + 0.1 * 0.1) / 0.98)
    assert "upfront_fee" not in scores


def test_revolving_credit_earns_on_drawn_amount_and_loses_on_ead():
    pricing = {"funding_rate": 0, "operating_cost": 0, "return_on_capital": 0, "capital_share": 0}
    model = build_user_supplied_model(
        ead={"amount": "owed", "limit": 1000, "ccf": 1}, loan={"term": 24}, pricing=pricing
    )
    rates = model.score(pd.DataFrame({"p": 0.05, "severity": 0.8, "owed": [1000, 250, 0]}))["break_even_rate"]
    assert rates[1] == pytest.approx(4 * rates[0])
    assert np.isnan(rates[2])
