"""The compiled SQL reproduces published reference tables on each engine."""

import numpy as np
import pandas as pd
import pytest
from finance_oracle import build_user_supplied_model, score_on_engine
from shared_files import locate_shared


def test_risk_weights_match_basel_table(engine):
    table = pd.read_csv(locate_shared("reference/basel3_cre99_risk_weights.csv"))
    loans = table.rename(columns={"pd": "p", "lgd": "severity"}).assign(owed=200.0)
    capital = {"asset_class": "asset_class", "sales": "turnover_eur_m", "maturity": "maturity_years", "floors": False}
    scores = score_on_engine(engine, build_user_supplied_model(capital=capital), loans, ["risk_weight", "rwa"])
    assert len(scores) == 144
    np.testing.assert_allclose(100 * scores["risk_weight"], table["published_rw_pct"], atol=0.01, rtol=0)
    np.testing.assert_allclose(scores["rwa"], 200 * scores["risk_weight"])


def test_discounted_ecl_matches_ifrs9_example(engine):
    years = pd.read_csv(locate_shared("reference/ifrs9_discounted_ecl_example.csv"))
    curve = dict(zip((12 * years["year"]).tolist(), years["marginal_pd"].cumsum().round(9).tolist(), strict=True))
    loan = {"interest_rate": "eir", "term": 60, "payment_months": 12}
    model = build_user_supplied_model(loan=loan, default_curve={"cumulative": curve}, provision={})
    first_year = years[:1].rename(columns={"marginal_pd": "p", "lgd": "severity", "ead": "owed"})
    scores = score_on_engine(engine, model, first_year, ["ecl_12m", "ecl_lifetime"]).iloc[0]
    assert (scores["ecl_12m"], scores["ecl_lifetime"]) == pytest.approx((2224, 6722), abs=1)


def test_scenario_pds_match_vasicek_table(engine):
    table = pd.read_csv(locate_shared("reference/vasicek_belkin_1998_pit_pd.csv"))
    scenario_by_z = {1: "good", 0: "usual", -1: "bad"}
    model = build_user_supplied_model(
        loan={"term": 12, "interest_rate": 0},
        provision={"correlation": "rho", "through_the_cycle": True},
        scenarios={name: {"z": z, "weight": 1 / 3} for z, name in scenario_by_z.items()},
    )
    loans = table.assign(p=table["average_pd_pct"] / 100)
    scores = score_on_engine(engine, model, loans, [f"pd_{name}" for name in scenario_by_z.values()])
    actual = [100 * scores[f"pd_{scenario_by_z[z]}"][row] for row, z in enumerate(table["z"])]
    np.testing.assert_allclose(actual, table["published_pd_pct"], atol=0.01, rtol=0)


def test_ecl_is_probability_weighted_over_scenarios():
    model = build_user_supplied_model(
        loan={"term": 12, "interest_rate": 0, "repayment": "bullet"},
        provision={},
        scenarios={
            "good": {"weight": 0.2, "lgd_multiplier": 3 / 7},
            "base": {"weight": 0.5, "lgd_multiplier": 1},
            "bad": {"weight": 0.3, "lgd_multiplier": 17 / 7},
        },
    )
    scores = model.score({"p": 0.1, "severity": 0.35, "owed": 2000}).iloc[0]
    assert list(scores[["ecl_good", "ecl_base", "ecl_bad", "ecl"]]) == pytest.approx([30, 70, 170, 92])
    assert scores["pd_base"] == 0.1
