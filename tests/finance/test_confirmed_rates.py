"""An interest rate below 0 or above 100% is accepted once `accept_changes` confirms its units."""

import finance_oracle as oracle
import numpy as np
import pytest
from finance_oracle import CURVE, LOAN, SCENARIOS, build_user_supplied_model, generate_random_loans, score_on_engine

import creditsql

RATES = [-0.1, -0.003, -1e-4, 0.0, 0.05, 1.2, 10.0]
ADVICE = r'accept_changes = \["interest_rate"\]'
APPLICANT = {"p": 0.1, "severity": 0.4, "owed": 1000.0, "rate": 1.2}
ONE_YEAR_LOAN = {"interest_rate": "rate", "term": 12, "payment_months": 12}


def generate_loans(count):
    loans = generate_random_loans(count)
    return loans.assign(rate=np.resize(RATES, count))


@pytest.mark.parametrize(
    ("curve", "overrides"),
    [
        (None, {"recovery_months": 18, "recovery_cost": 0.2}),
        (CURVE, {"effective_rate": -0.02}),
        (None, {"effective_rate": 1.5, "forecast_months": 20}),
    ],
)
def test_ecl_matches_oracle(engine, curve, overrides):
    provision = {"days_past_due": "late", "correlation": 0.12} | overrides
    model = build_user_supplied_model(
        loan=LOAN,
        default_curve={"cumulative": curve},
        provision=provision,
        scenarios=SCENARIOS,
        accept_changes=["rate", "effective_rate"],
    )
    loans = generate_loans(140)
    scores = score_on_engine(engine, model, loans, ["ecl_12m", "ecl_lifetime"])
    expected = [
        oracle.compute_provision(loan, oracle.compute_hazards(loan, curve), provision, SCENARIOS)
        for loan in loans.itertuples()
    ]
    for column in ("ecl_12m", "ecl_lifetime"):
        np.testing.assert_allclose(scores[column], [row[column] for row in expected], rtol=1e-9)


def test_negative_rate_that_cancels_hazard_matches_oracle():
    rates = -np.linspace(0.001, 0.1, 100)
    loans = generate_random_loans(100).assign(rate=rates, p=1 - (1 + rates / 12) ** 12)
    model = build_user_supplied_model(loan=LOAN, provision={"standard": "cecl"}, accept_changes=["rate"])
    expected = [
        oracle.compute_expected_loss(loan, oracle.compute_hazards(loan), loan.severity, loan.rate / 12)
        for loan in loans.itertuples()
    ]
    np.testing.assert_allclose(model.score(loans)["ecl"], expected, rtol=1e-9)


def test_negative_rate_does_not_make_ecl_negative():
    model = build_user_supplied_model(loan=ONE_YEAR_LOAN, provision={"recovery_months": 12}, accept_changes=["rate"])
    assert model.score(APPLICANT | {"rate": -0.05, "severity": 0.01})["ecl"].item() == 0


def test_break_even_rate_has_no_net_present_value():
    pricing = {"funding_rate": 0.02, "operating_cost": 0.01, "return_on_capital": 0.1, "capital_share": 0.1}
    model = build_user_supplied_model(loan=LOAN, pricing=pricing, accept_changes=["rate"])
    loans = generate_loans(140).query("p < 1")
    for loan, rate in zip(loans.itertuples(), model.score(loans)["break_even_rate"], strict=True):
        value = oracle.compute_net_present_value(loan, oracle.compute_hazards(loan), rate, 0.02, 0.03)
        assert value == pytest.approx(0, abs=1e-9 * loan.owed)


def test_validation_profit_matches_oracle():
    loans = generate_loans(140).assign(age=0, repayment_type="amortising", p=0.1, bad=np.arange(140) % 10 == 0)
    model = build_user_supplied_model(default="bad", ead={"amount": "owed"})
    with pytest.raises(creditsql.DataError, match=ADVICE):
        model.validate(loans, interest_rate="rate", term="term")
    validation = model.validate(loans, interest_rate="rate", term="term", accept_changes=["interest_rate"])
    expected = sum(
        0.9 * loan.rate / 12 * sum(oracle.compute_balances(loan)[:12]) - 0.1 * loan.severity * loan.owed
        for loan in loans.itertuples()
    )
    assert validation.strategy()["profit"].tolist() == pytest.approx([expected])


@pytest.mark.parametrize("accepted", [[], ["owed"], True])
def test_other_values_of_accept_changes_confirm_nothing(accepted):
    model = build_user_supplied_model(loan=ONE_YEAR_LOAN, provision={}, accept_changes=accepted)
    assert model.fingerprint == build_user_supplied_model(loan=ONE_YEAR_LOAN, provision={}).fingerprint
    with pytest.raises(creditsql.DataError, match=ADVICE):
        model.score(APPLICANT)


def test_keyword_confirms_rate_for_one_call():
    model = build_user_supplied_model(loan=ONE_YEAR_LOAN, provision={})
    assert model.score(APPLICANT, accept_changes=["rate"])["ecl"].item() == pytest.approx(40 / 2.2)
    with pytest.raises(creditsql.DataError, match=ADVICE):
        model.score(APPLICANT)


def test_model_file_records_confirmation_and_still_rejects_percentages(tmp_path):
    build_user_supplied_model(loan=ONE_YEAR_LOAN, provision={}, accept_changes=["rate"]).save(tmp_path / "model.json")
    model = creditsql.load(tmp_path / "model.json")
    assert model.score(APPLICANT)["ecl"].item() == pytest.approx(40 / 2.2)
    with pytest.raises(creditsql.DataError, match=r"between -0\.1 and 10, but is 12"):
        model.score(APPLICANT | {"rate": 12.0})


@pytest.mark.parametrize("rate", [-0.003, 1.2])
def test_constant_rate_needs_confirmation(rate):
    settings = {"loan": ONE_YEAR_LOAN | {"interest_rate": rate}, "provision": {}}
    with pytest.raises(creditsql.ProjectError, match=ADVICE):
        build_user_supplied_model(**settings)
    model = build_user_supplied_model(**settings, accept_changes=["interest_rate"])
    assert model.score(APPLICANT)["ecl"].item() == pytest.approx(40 / (1 + rate))
