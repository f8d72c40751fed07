"""The seasoned PD on which the expected loss of a verification case is based, summed month by month.

A missing number of months is represented as NaN, which propagates through the arithmetic. `min` and `max` return their
first argument when either is NaN, so the order of their arguments matters here.
"""

import math
from collections.abc import Callable, Sequence

from creditsql.models.default_curve import HazardInterval, build_hazard_intervals
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.verification.cases import VerificationCase


def compute_seasoned_pd(spec: ScoringSpec, case: VerificationCase, pd: float | None) -> float | None:
    """Return the probability that `case` defaults within the horizon, given its months on book.

    Args:
        spec: Supplies the horizon, the default curve and the `[loan]` settings.
        case: Supplies the term and the months on book.
        pd: The model's PD for `case`.

    Returns:
        `pd` itself if loans are not seasoned, and None if an input is missing.
    """
    if pd is None or not spec.settings.loan_terms.is_seasoned:
        return pd
    curve = build_hazard_intervals(spec.curve_points)
    horizon = spec.settings.pd.horizon
    term = _get_months(case, "given_term", math.ceil, default=math.inf)
    age = _get_months(case, "given_months_on_book", math.floor, default=0)
    remaining_months = max(_compute_remaining_months(spec, case, term, age), 1)

    # The model's PD covers `pd_months` months on book from `pd_start`, and the result `months_ahead` from `age`.
    is_behavioural = spec.settings.default_curve.behavioural
    pd_start = age if is_behavioural else 0
    if isinstance(horizon, int):
        months_ahead = min(remaining_months, horizon)
        pd_months = min(horizon, term) if spec.pd_ends_at_maturity and not is_behavioural else horizon
    else:
        months_ahead = remaining_months
        pd_months = remaining_months if is_behavioural else term

    curve_hazard_of_pd = _sum_curve_hazard(curve, pd_start, pd_months)
    if curve_hazard_of_pd == 0:
        return None
    curve_hazard_ahead = _sum_curve_hazard(curve, age, months_ahead)
    seasoned_pd = _scale_pd(pd, curve_hazard_ahead / curve_hazard_of_pd)
    return None if math.isnan(seasoned_pd) else seasoned_pd


def _get_months(case: VerificationCase, name: str, round_months: Callable[[float], int], default: float) -> float:
    """Return the term `name` as an integer: NaN if it is NULL, and `default` if the query has no such term."""
    months = case.terms.get(name, default)
    if months is None:
        return math.nan
    return round_months(months) if math.isfinite(months) else months


def _compute_remaining_months(spec: ScoringSpec, case: VerificationCase, term: float, age: float) -> float:
    loan_terms = spec.settings.loan_terms
    if loan_terms.remaining_term:
        return _get_months(case, "given_remaining_term", math.ceil, default=math.nan)
    if not loan_terms.term:
        return math.inf
    repayment = loan_terms.limits["repayment"].parse_constant(loan_terms.repayment or "")
    if repayment is None:  # it is read from a column, which is NULL in every case
        return math.nan
    return term if repayment == "revolving" else term - age


def _sum_curve_hazard(curve: Sequence[HazardInterval], start: float, month_count: float) -> float:
    if len(curve) == 1:  # a constant hazard does not depend on `start`, which may then be missing
        start = 0
    if math.isnan(start + month_count):
        return math.nan
    months = range(int(start), int(start + month_count))
    return math.fsum(_find_monthly_hazard(curve, month) for month in months)


def _find_monthly_hazard(curve: Sequence[HazardInterval], month: int) -> float:
    return next(interval.hazard for interval in reversed(curve) if interval.start <= month)


def _scale_pd(pd: float, hazard_ratio: float) -> float:
    """Return the PD whose cumulative hazard is `hazard_ratio` times that of `pd`. That of a PD of 1 is infinite."""
    if hazard_ratio == 0:
        return 0.0
    hazard = -math.log1p(-pd) if pd < 1 else math.inf
    return -math.expm1(-hazard * hazard_ratio)
