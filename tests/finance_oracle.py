"""An independent implementation of provisions and prices for one loan, as a loop over its months.

It has no floors, caps or other constants from the SQL. A PD of 1 is an infinite hazard, a PD of 0 a zero hazard, and
a zero interest rate needs no special case.
"""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import log_ndtr, ndtri_exp

import creditsql
from creditsql.compiler.outputs import select_outputs
from creditsql.compiler.scoring_query import build_column_catalog, compile_scoring, get_fastest_style

CURVE = {3: 0.001, 10: 0.03, 11: 0.03, 30: 0.09, 84: 0.12}
SCENARIOS = {
    "up": {"weight": 0.2, "z": 1.1, "lgd_multiplier": 0.9},
    "base": {"weight": 0.5},
    "down": {"weight": 0.3, "z": -1.7, "lgd_multiplier": 1.1, "lgd_shift": 0.05},
}
LOAN = {"interest_rate": "rate", "term": "term", "months_on_book": "age", "repayment": "repayment_type"}


def build_user_supplied_model(**settings):
    """Return a model whose PD, LGD and EAD are the columns `p`, `severity` and `owed`, unless `settings` differ."""
    defaults = {"given": "p", "horizon": 12, "lgd": {"given": "severity"}, "ead": {"given": "owed"}}
    return creditsql.fit(None, **defaults | settings)


def score_on_engine(engine, model, loans, columns):
    """Return `columns` as the compiled SQL computes them on `engine`, in the order of `loans`."""
    indexed_loans = loans.assign(row_index=range(len(loans)))
    table = engine.register_table(pa.Table.from_pandas(indexed_loans, preserve_index=False))
    input_names = list(indexed_loans.columns)
    outputs = select_outputs(model.spec.settings, ["row_index", *columns], input_names)
    catalog = build_column_catalog(model.spec, input_names)
    query = compile_scoring(model.spec, table, outputs, catalog, get_fastest_style(engine.dialect))
    return engine.fetch_arrow(query.sql).to_pandas().sort_values("row_index").reset_index(drop=True)


def generate_random_loans(count, seed=0):
    """Return loans that include zero rates, final months, loans past maturity, and PDs from 0 to 1."""
    random = np.random.default_rng(seed)
    term = random.choice([1, 2, 6, 12, 13, 36, 60, 240, 360], count)
    age = np.where(random.random(count) < 0.3, term + random.integers(-2, 2, count), random.random(count) * term)
    rate = np.select(
        [random.random(count) < 0.2, random.random(count) < 0.1], [0, 1e-4], np.round(random.random(count) ** 3, 5)
    )
    interior_pd = 10 ** random.uniform(-7, -0.05, count)
    return pd.DataFrame(
        {
            "p": np.where(random.random(count) < 0.03, random.integers(0, 2, count), interior_pd),
            "severity": random.random(count),
            "owed": random.uniform(1, 1e6, count),
            "rate": rate,
            "term": term,
            "age": np.maximum(age, 0).astype(int),
            "repayment_type": random.choice(["amortising", "amortising", "bullet", "revolving"], count),
            "late": random.choice([0, 0, 30, 31, 89, 90], count),
        }
    )


def compute_curve_hazard(curve, month):
    """Return the default curve's hazard in one month on book, counted from 1. The last interval has no end."""
    if not curve:
        return 1.0
    for (start, start_pd), (end, end_pd) in pairwise([(0, 0), *curve.items()]):
        hazard = math.log((1 - start_pd) / (1 - end_pd)) / (end - start)
        if month <= end:
            break
    return hazard


def count_remaining_months(loan):
    return loan.term if loan.repayment_type == "revolving" else max(loan.term - loan.age, 1)


def compute_hazards(loan, curve=None, horizon=12, behavioural=False):
    """Return the loan's hazard in each future month, to its maturity and for at least 12 months."""
    remaining_months = count_remaining_months(loan)
    pd_start = loan.age if behavioural else 0
    pd_months = horizon
    if horizon == "lifetime":
        pd_months = remaining_months if behavioural else loan.term
    curve_total = sum(compute_curve_hazard(curve, pd_start + month + 1) for month in range(pd_months))
    loan_total = math.inf if loan.p == 1 else -math.log1p(-loan.p)

    hazards = []
    for month in range(max(remaining_months, 12)):
        curve_hazard = compute_curve_hazard(curve, loan.age + month + 1)
        # Where the curve is flat the hazard is 0 for every PD below 1, and so also in the limit.
        hazards.append(loan_total * curve_hazard / curve_total if curve_hazard else 0.0)
    return hazards


def compute_cumulative_pd(hazards):
    return -math.expm1(-sum(hazards))


def compute_balances(loan):
    """Return the balance at the start of each remaining month. An amortising loan pays level instalments."""
    month_count = count_remaining_months(loan)
    if loan.repayment_type != "amortising":
        return [loan.owed] * month_count
    # The balance is proportional to the present value of the remaining instalments, built up from the last one.
    annuity_factors, annuity_factor = [], 0.0
    for _ in range(month_count):
        annuity_factor = (annuity_factor + 1) / (1 + loan.rate / 12)
        annuity_factors.append(annuity_factor)
    return [loan.owed * factor / annuity_factor for factor in reversed(annuity_factors)]


def compute_expected_loss(loan, hazards, lgd, monthly_discount_rate, month_count=None):
    """Return the discounted loss from defaults in the first `month_count` months, by default until maturity."""
    survival, total = 1.0, 0.0
    months = zip(hazards[:month_count], compute_balances(loan), strict=False)
    for month, (hazard, balance) in enumerate(months, start=1):
        total += survival * -math.expm1(-hazard) * lgd * balance / (1 + monthly_discount_rate) ** month
        survival *= math.exp(-hazard)
    return total


def apply_scenario(hazards, z, provision):
    """Scale `hazards` so that the 12-month PD is the single-factor model's, conditional on `z`."""
    annual_hazard = sum(hazards[:12])
    is_through_the_cycle = provision.get("through_the_cycle")
    if annual_hazard in (0, math.inf):  # PDs of 0 and 1 are fixed points of the model
        return hazards
    if not (z or is_through_the_cycle):
        return hazards
    correlation = provision["correlation"]
    idiosyncratic_weight = math.sqrt(1 - correlation)
    # Working with the logarithm of the survival probability keeps full precision for a PD close to 1.
    threshold = -ndtri_exp(-annual_hazard)
    if is_through_the_cycle:
        threshold /= idiosyncratic_weight
    threshold -= math.sqrt(correlation) * z / idiosyncratic_weight
    factor = -log_ndtr(-threshold) / annual_hazard
    forecast_months = provision.get("forecast_months") or len(hazards)
    return [hazard * factor for hazard in hazards[:forecast_months]] + hazards[forecast_months:]


def assign_stage(loan):
    if loan.late >= 90:
        return 3
    return 2 if loan.late > 30 else 1


def compute_provision(loan, hazards, provision, scenarios):
    """Return the stage and each ECL column, for the settings `provision` and `scenarios`."""
    effective_rate = provision.get("effective_rate")
    discount_rate = loan.rate / 12 if effective_rate is None else (1 + effective_rate) ** (1 / 12) - 1
    recovery_discount = (1 + discount_rate) ** provision.get("recovery_months", 0)
    net_recovery_factor = (1 - provision.get("recovery_cost", 0)) / recovery_discount
    stage = assign_stage(loan)
    results = {"stage": stage, "ecl_12m": 0, "ecl_lifetime": 0, "ecl": 0}
    for name, scenario in scenarios.items():
        scenario_hazards = apply_scenario(hazards, scenario.get("z", 0), provision)
        scenario_lgd = min(loan.severity * scenario.get("lgd_multiplier", 1) + scenario.get("lgd_shift", 0), 1)
        lgd = 1 - (1 - scenario_lgd) * net_recovery_factor
        if stage == 3:
            ecl_12m = ecl_lifetime = lgd * loan.owed
        else:
            ecl_12m = compute_expected_loss(loan, scenario_hazards, lgd, discount_rate, month_count=12)
            ecl_lifetime = compute_expected_loss(loan, scenario_hazards, lgd, discount_rate)
        ecl = ecl_12m if stage == 1 and provision.get("standard") != "cecl" else ecl_lifetime
        results[f"ecl_{name}"] = ecl
        results["ecl_12m"] += scenario["weight"] * ecl_12m
        results["ecl_lifetime"] += scenario["weight"] * ecl_lifetime
        results["ecl"] += scenario["weight"] * ecl
    return results


def compute_net_present_value(loan, hazards, charged_rate, funding_rate, annual_cost_rate):
    """Return the present value of interest at `charged_rate`, less losses and an annual cost on the balance."""
    survival, total = 1.0, 0.0
    for month, (hazard, balance) in enumerate(zip(hazards, compute_balances(loan), strict=False), start=1):
        monthly_survival = math.exp(-hazard)
        interest = monthly_survival * charged_rate / 12
        loss = (1 - monthly_survival) * loan.severity
        total += survival * balance * (interest - annual_cost_rate / 12 - loss) / (1 + funding_rate / 12) ** month
        survival *= monthly_survival
    return total
