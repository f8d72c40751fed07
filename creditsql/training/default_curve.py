"""Fits the default curve: the timing of defaults by month on book. A repaid or open loan is censored."""

import numpy as np

from creditsql.config.limits import MONTHS
from creditsql.datasets.training_data import TrainingData
from creditsql.diagnostics import DiagnosticLog
from creditsql.errors import DataError
from creditsql.models.default_curve import FittedCurve
from creditsql.stats.arrays import Array
from creditsql.stats.binned_rows import EventCounts
from creditsql.stats.rounding import round_significant, to_count
from creditsql.stats.survival import estimate_kaplan_meier, fit_piecewise_hazard

_MAX_MONTHS = int(MONTHS.high)
_MAX_CUMULATIVE_PD = 1 - 1e-9


def fit_default_curve(training: TrainingData, diagnostics: DiagnosticLog) -> FittedCurve:
    """Fit a piecewise-constant hazard to the lifetimes that `[default_curve]` describes.

    Raises:
        DataError: If `months_observed` or `defaulted` has invalid values, or there is no default or no survivor.
    """
    settings = training.settings
    exits = _count_exits_by_month(training, diagnostics)
    max_months = _MAX_MONTHS
    if isinstance(settings.pd.horizon, int) and not settings.default_curve.defaulted:
        max_months = settings.pd.horizon  # `default` in [pd] does not record later defaults
    at_risk = np.cumsum(exits.loans[::-1])[::-1][1:]
    month_count = min(max_months, int(np.count_nonzero(at_risk)))
    at_risk, defaults = at_risk[:month_count], exits.events[1 : month_count + 1]
    if not 0 < defaults.sum() < at_risk.sum():
        raise DataError(
            f"The default curve cannot be fitted from {defaults.sum():,.0f} defaults in {at_risk.sum():,.0f} months on "
            "book. Check `months_observed` and `defaulted` in [default_curve], or give the curve as `cumulative`."
        )
    message = (
        f"The default curve is fitted on {defaults.sum():,.0f} defaults among {at_risk[0]:,.0f} loans, "
        f"followed for up to {month_count} months"
    )
    if month_count == max_months < _MAX_MONTHS:
        message += ". To follow them past the horizon, set `defaulted` in [default_curve]"
    diagnostics.add_info("default_curve_sample", message)
    return FittedCurve(
        cumulative=_fit_cumulative_pds(at_risk, defaults),
        observed=tuple(round_significant(share, 4) for share in estimate_kaplan_meier(at_risk, defaults)),
        loans=to_count(at_risk[0]),
        defaults=to_count(defaults.sum()),
    )


def _fit_cumulative_pds(at_risk: Array, defaults: Array) -> dict[int, float]:
    """Return the cumulative PD at the last month of each hazard interval."""
    cumulative_pds = {}
    survival, previous_month = 1.0, 0
    for last_month, monthly_hazard in fit_piecewise_hazard(at_risk, defaults):
        survival *= (1 - monthly_hazard) ** (last_month - previous_month)
        cumulative_pds[last_month] = min(round_significant(1 - survival), _MAX_CUMULATIVE_PD)
        previous_month = last_month
    return cumulative_pds


def _count_exits_by_month(training: TrainingData, diagnostics: DiagnosticLog) -> EventCounts:
    """Count the loans last observed in each month on book, and the defaults among them."""
    curve_settings, query = training.settings.default_curve, training.create_query()
    months_sql = curve_settings.months_observed or ""
    event_sql = curve_settings.defaulted or training.settings.pd.default or ""
    months_label = f"`months_observed` in [default_curve] ({months_sql})"
    sql = query.render_template(
        "training/lifetimes.sql",
        months=query.scope.bind_expression(months_sql),
        event=query.scope.bind_expression(event_sql),
        max_months=_MAX_MONTHS,
    )
    exits = EventCounts(np.zeros(_MAX_MONTHS + 1), np.zeros(_MAX_MONTHS + 1))
    undated_loans = undated_defaults = 0.0
    for month, defaulted, loans, example in sorted(training.engine.run_query(sql), key=str):
        if defaulted < 0:
            raise DataError(f"`defaulted` in [default_curve] ({event_sql}) must be true or false, or 0 or 1.")
        if month is None:
            undated_loans += loans
            undated_defaults += loans * defaulted
        elif 0 <= month <= _MAX_MONTHS:
            exit_month = max(month, defaulted)  # a default in month 0 counts in month 1
            exits.loans[exit_month] += loans
            exits.events[exit_month] += loans * defaulted
        else:
            raise DataError(MONTHS.describe_violation(months_label, str(example)))
    if undated_loans:
        if exits.loans.sum() <= exits.events.sum():
            raise DataError(
                f"{months_label} is missing for every loan that did not default. "
                "For those, give the months on book until repayment, or until the history ends."
            )
        diagnostics.add_warning(
            "default_curve_exclusions",
            f"The default curve leaves out {undated_loans:,.0f} loans, {undated_defaults:,.0f} of them defaults, "
            f"for which `months_observed` ({months_sql}) is missing.",
        )
    return exits
